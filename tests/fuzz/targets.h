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

Tally ioctls(Input input);
Tally channel(Input input);
Tally instructions(Input input);
Tally work(Input input);
Tally packets(Input input);
// It cannot share a process with the others, since it needs SystemC unelaborated.
Tally recordings(Input input);

}  // namespace hblsim::fuzz
