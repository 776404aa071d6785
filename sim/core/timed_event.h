#pragma once

#include <functional>
#include <memory>

#include "sim/core/event_loop.h"

namespace hblsim {

// Runs `action` at a chosen time. It costs nothing while it is not scheduled, and may be destroyed
// at any time but during its action. It belongs to the loop that is current when it is made, and
// must not outlive it.
class TimedEvent {
 public:
  explicit TimedEvent(std::function<void()> action);
  ~TimedEvent();
  TimedEvent(const TimedEvent&) = delete;
  TimedEvent& operator=(const TimedEvent&) = delete;

  // Fires at `at`, or in the next delta cycle if that has passed. An earlier time stands.
  void schedule_by(Time at) {
    if (at < due_) loop_.schedule(*this, at);
  }
  void cancel() { loop_.cancel(*this); }

 private:
  friend class EventLoop;

  EventLoop& loop_;
  TimingWheel::Entry* entry_ = nullptr;
  Time due_ = kNever;
  bool of_model_;
  std::function<void()> action_;
};

}  // namespace hblsim
