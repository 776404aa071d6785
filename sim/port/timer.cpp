#include "sim/port/timer.h"

namespace hblsim::nic {

void Timer::set_period(std::uint32_t qpn, Time period) {
  if (qpn >= timers_.size()) timers_.resize(qpn + 1);
  timers_[qpn].period = period;
}

void Timer::start(std::uint32_t qpn) {
  State& timer = timers_[qpn];
  if (timer.deadline != kNever || timer.period == kNever) return;
  const Time tick = params_.timer.tick;
  timer.deadline = (now() + timer.period + tick - Time{1}) / tick * tick;
  check_by(qpn, timer.deadline);
}

void Timer::stop(std::uint32_t qpn) {
  if (qpn < timers_.size()) timers_[qpn].deadline = kNever;
}

void Timer::check_by(std::uint32_t qpn, Time at) {
  if (at >= timers_[qpn].check_at) return;
  timers_[qpn].check_at = at;
  checks_.emplace(at, qpn);
  event_.schedule_by(at);
}

void Timer::expire_due() {
  while (!checks_.empty() && checks_.top().first <= now()) {
    const Time at = checks_.top().first;
    const std::uint32_t qpn = checks_.top().second;
    checks_.pop();
    State& timer = timers_[qpn];
    if (at != timer.check_at) continue;
    timer.check_at = kNever;
    if (timer.deadline > now()) {
      check_by(qpn, timer.deadline);
      continue;
    }
    timer.deadline = kNever;
    expired_(qpn);
  }
  if (!checks_.empty()) event_.schedule_by(checks_.top().first);
}

}  // namespace hblsim::nic
