#pragma once

#include <algorithm>
#include <utility>

#include "driver_shim/host/posix.h"
#include "sim/core/time.h"

namespace hblsim::host {

// Holds simulated time to the speed of wall time while something outside the run is awaited.
// Otherwise every timeout would expire at once.
class Pacer {
 public:
  // The longest that the simulator sleeps before it checks for changes.
  static constexpr std::chrono::milliseconds kLongestSleep{10};

  // How far simulated time may go from `simulated`, given that the wall clock reads `wall`.
  Time limit(Time simulated, WallClock::time_point wall) {
    using namespace std::chrono_literals;
    const Time passed = std::min<WallClock::duration>(wall - std::exchange(updated_at_, wall), 1s);
    limit_ = std::clamp<Time>(limit_ + passed, simulated - 2ms, simulated + 2 * kLongestSleep);
    return limit_;
  }

 private:
  WallClock::time_point updated_at_{};
  Time limit_{0};
};

}  // namespace hblsim::host
