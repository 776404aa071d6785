// The memory that the soak's conductor shares with its two ends. What an end has written there
// outlives a SIGKILL.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace soak {

enum Phase : std::uint8_t { kOpening, kWriting, kClosing, kPhases };

struct Side {
  // From the conductor.
  int peer_socket;
  int cue_pipe = -1;  // if open, it gets a byte as the last round reaches `cue_phase`
  Phase cue_phase;

  // From the end.
  Phase phase;
  std::uint64_t whole_rounds;
  std::uint64_t wqes_verified;
  std::uint64_t bytes_verified;
};

struct Plan {
  bool standard_verbs;  // or else direct verbs and raw WQEs
  std::uint64_t seed;
  std::uint64_t wqes_per_round;  // from each end
  std::uint64_t first_round;
  std::uint64_t rounds;
  std::array<Side, 2> sides;
  std::array<std::chrono::nanoseconds, kPhases> phase_times;  // the latest of each
};

// The same numbers for the same keys, in any process.
class Random {
 public:
  Random(std::initializer_list<std::uint64_t> keys) {
    std::seed_seq sequence(keys);
    engine_.seed(sequence);
  }
  std::uint64_t next() { return engine_(); }
  std::uint32_t below(std::uint64_t limit) { return static_cast<std::uint32_t>(next() % limit); }

 private:
  std::mt19937_64 engine_;
};

// Plays the plan's rounds on the card of number `side`. Returns the exit status.
int play_end(Plan& plan, unsigned side);

}  // namespace soak
