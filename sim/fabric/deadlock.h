// PFC deadlocks: cycles of queues in which each is paused until the next has drained.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sim/fabric/switch.h"

namespace hblsim {

struct Deadlock {
  std::string describe() const;

  Time found_at;
  unsigned traffic_class;
  std::vector<std::string> switches;  // each is paused by the next, and the last by the first
};

// Among the queues that have been paused since `since`. It reports none that could still drain.
std::optional<Deadlock> find_deadlock(const std::deque<Switch>& switches, Time since);

}  // namespace hblsim
