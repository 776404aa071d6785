#include "sim/port/timer.h"

namespace hblsim::nic {

Timer::State* Timer::find(std::uint32_t qpn) {
  if (latest_ == nullptr || latest_->first != qpn) {
    const auto found = timers_.find(qpn);
    if (found == timers_.end()) return nullptr;
    latest_ = &*found;
  }
  return &latest_->second;
}

void Timer::set_period(std::uint32_t qpn, Time period) {
  State* const timer = find(qpn);
  (timer != nullptr ? *timer : timers_[qpn]).period = period;
}

void Timer::start(std::uint32_t qpn) {
  State* const timer = find(qpn);
  if (timer == nullptr || timer->deadline != kNever || timer->period == kNever) return;
  const Time tick = params_.timer.tick;
  timer->deadline = (now() + timer->period + tick - Time{1}) / tick * tick;
  check_by(qpn, *timer, timer->deadline);
}

void Timer::stop(std::uint32_t qpn) {
  if (State* timer = find(qpn)) timer->deadline = kNever;
}

void Timer::forget(std::uint32_t qpn) {
  timers_.erase(qpn);
  latest_ = nullptr;
}

void Timer::check_by(std::uint32_t qpn, State& timer, Time at) {
  if (at >= timer.check_at) return;
  timer.check_at = at;
  checks_.emplace(at, qpn);
  event_.schedule_by(at);
}

void Timer::expire_due() {
  while (!checks_.empty() && checks_.top().first <= now()) {
    const Time at = checks_.top().first;
    const std::uint32_t qpn = checks_.top().second;
    checks_.pop();
    State* const timer = find(qpn);
    if (timer == nullptr || at != timer->check_at) continue;
    timer->check_at = kNever;
    if (timer->deadline > now()) {
      check_by(qpn, *timer, timer->deadline);
      continue;
    }
    timer->deadline = kNever;
    expired_(qpn);
  }
  if (!checks_.empty()) event_.schedule_by(checks_.top().first);
}

}  // namespace hblsim::nic
