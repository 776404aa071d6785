#include "driver_shim/host/program_clock.h"

#include <algorithm>
#include <utility>

namespace hblsim::host {

using channel::kNoDeadline;
using channel::Moment;

Time ProgramClock::model_time(Moment deadline) const {
  const Moment time = std::max<Moment>(deadline - skipped(), 0);
  const bool near = time <= near_until_.count() || time <= (now() + kMargin).count();
  return near && deadline < kNoDeadline ? Time{static_cast<std::int64_t>(time)} : kNever;
}

Moment ProgramClock::first_distant_timer() const {
  Moment first = kNoDeadline;
  for (const ProgramTimer* timer : distant_timers_) first = std::min(first, timer->distant_due_);
  return first;
}

void ProgramClock::approach(Moment deadline, bool skip) {
  if (skip) {
    skipped_s_ +=
        static_cast<std::int64_t>(std::max<Moment>(deadline - at(now()), 0) / channel::kSecond);
  }
  near_until_ = std::max(near_until_, Time{static_cast<std::int64_t>(deadline - skipped())});
  for (ProgramTimer* timer : std::vector(distant_timers_)) timer->set(timer->distant_due_);
}

void ProgramTimer::set(Moment due) {
  if (std::exchange(distant_due_, kNoDeadline) != kNoDeadline)
    std::erase(clock_.distant_timers_, this);
  event_.cancel();
  if (due >= kNoDeadline) return;
  if (const Time time = clock_.model_time(due); time != kNever) return event_.schedule_by(time);
  distant_due_ = due;
  clock_.distant_timers_.push_back(this);
}

}  // namespace hblsim::host
