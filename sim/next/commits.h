#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "sim/core/fifo.h"
#include "sim/core/timed_event.h"
#include "sim/memory/pcie.h"

namespace hblsim::next {

// Runs actions in order, each after all the memory accesses tracked before it, so that a completion
// or an acknowledgement never passes the data that it speaks for.
class Commits {
 public:
  Commits() : event_([this] { run_due(); }) {}

  // The callback for one more access.
  Done track() {
    steps_.push({});
    return [this, number = finished_ + steps_.size() - 1](Time at) {
      steps_[number - finished_].at = at;
      event_.schedule_by(steps_.front().at);
    };
  }

  void then(Time at, std::function<void()> action) {
    steps_.push({at, std::move(action)});
    event_.schedule_by(steps_.front().at);
  }

 private:
  struct Step {
    Time at = kNever;
    std::function<void()> action;
  };

  void run_due() {
    while (!steps_.empty() && steps_.front().at <= now()) {
      const Step step = steps_.pop();
      ++finished_;
      if (step.action) step.action();
    }
    if (!steps_.empty()) event_.schedule_by(steps_.front().at);
  }

  Fifo<Step> steps_;
  std::uint64_t finished_ = 0;
  TimedEvent event_;
};

}  // namespace hblsim::next
