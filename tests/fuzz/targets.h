// What hblsim parses. docs/internals/testing.md describes each target. Whatever ends the process,
// hangs or throws in one of these is a finding.
#pragma once

#include "tests/fuzz/choices.h"

namespace hblsim::fuzz {

// What became of the requests, entries, packets or files that an input made.
struct Tally {
  std::uint64_t accepted = 0;
  std::uint64_t refused = 0;
};

inline Tally tally(bool accepted) { return {accepted ? 1U : 0U, accepted ? 0U : 1U}; }

Tally ioctls(Input input);
Tally channel(Input input);
Tally instructions(Input input);
Tally work(Input input);
Tally packets(Input input);
// These cannot share a process with those above, since they need SystemC unelaborated.
Tally recordings(Input input);
Tally config(Input input);
Tally topology(Input input);
Tally traffic(Input input);

}  // namespace hblsim::fuzz
