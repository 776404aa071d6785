#pragma once

#include <sys/types.h>

#include "driver_shim/host/posix.h"

namespace hblsim::host {

// When a hand-off may use sched_yield. That is quickest while one or two threads take all turns,
// and ruinous if another job wants the core, since each yield then gives it the core for
// milliseconds.
class YieldPolicy {
 public:
  // Call it for each hand-off.
  bool allows(pid_t thread, WallClock::time_point now);

 private:
  static constexpr WallClock::duration kShortestBackoff = std::chrono::milliseconds{8};

  void close_tick(WallClock::time_point now);

  pid_t last_thread_ = 0;
  pid_t other_thread_ = 0;
  unsigned streak_ = 0;

  WallClock::time_point tick_{};
  unsigned hand_offs_in_tick_ = 0;
  bool yielded_in_tick_ = false;

  WallClock::duration backoff_ = kShortestBackoff;
  WallClock::time_point backoff_ends_{};
};

}  // namespace hblsim::host
