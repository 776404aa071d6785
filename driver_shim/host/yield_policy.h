#pragma once

#include <sys/types.h>

#include "driver_shim/host/posix.h"

namespace hblsim::host {

// When a turn may pass by sched_yield. That is quickest while one thread takes turn after turn, and
// ruinous if another job wants the core, since each yield then gives it a whole time slice.
class YieldPolicy {
 public:
  // Call it for each turn.
  bool allows(pid_t thread, WallClock::time_point now);

 private:
  static constexpr WallClock::duration kShortestRest = std::chrono::milliseconds{8};

  void judge_tick(WallClock::time_point now);

  pid_t last_thread_ = 0;
  unsigned streak_ = 0;

  WallClock::time_point tick_{};
  unsigned turns_in_tick_ = 0;
  bool yielded_in_tick_ = false;

  WallClock::duration rest_ = kShortestRest;
  WallClock::time_point rest_ends_{};
};

}  // namespace hblsim::host
