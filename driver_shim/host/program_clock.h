#pragma once

#include <functional>
#include <vector>

#include "driver_shim/channel/messages.h"
#include "sim/core/timed_event.h"

namespace hblsim::host {

class ProgramTimer;

// The programs' time. It is the model's for the first 53 days, which is half the model's range.
// A later deadline is distant: it gets no model time until it is the next thing to happen. If the
// model is idle until then, the wait passes for the programs alone, in whole seconds.
class ProgramClock {
 public:
  explicit ProgramClock(std::int64_t& skipped_s) : skipped_s_(skipped_s) {}

  channel::Moment at(Time model) const { return model.count() + skipped(); }
  // kNever if it is distant, or no deadline.
  Time model_time(channel::Moment deadline) const;

  // Whether a deadline that is distant now could come before `model`.
  static bool may_be_distant(Time model) { return model >= kNear - kMargin; }
  channel::Moment first_distant_timer() const;
  // Gives `deadline` a model time. With `skip`, that is within a second from now.
  void approach(channel::Moment deadline, bool skip);

  std::int64_t skipped_s() const { return skipped_s_; }

 private:
  friend class ProgramTimer;
  static constexpr Time kNear = kNever / 2;
  // A thread's own clock can be a second ahead of the model.
  static constexpr Time kMargin = std::chrono::seconds{2};

  channel::Moment skipped() const { return channel::Moment{skipped_s_} * channel::kSecond; }

  std::int64_t& skipped_s_;
  Time near_until_ = kNear;
  std::vector<ProgramTimer*> distant_timers_;
};

// An event at a moment on the programs' clock.
class ProgramTimer {
 public:
  ProgramTimer(ProgramClock& clock, std::function<void()> action)
      : clock_(clock), event_(std::move(action)) {}
  ~ProgramTimer() { set(channel::kNoDeadline); }
  ProgramTimer(const ProgramTimer&) = delete;
  ProgramTimer& operator=(const ProgramTimer&) = delete;

  void set(channel::Moment due);
  channel::Moment now() const { return clock_.at(hblsim::now()); }

 private:
  friend class ProgramClock;
  ProgramClock& clock_;
  TimedEvent event_;
  channel::Moment distant_due_ = channel::kNoDeadline;
};

}  // namespace hblsim::host
