#include "sim/nic/timer.h"

namespace hblsim::nic {

void Timer::prepare(const RequesterContext& qp, std::uint32_t qpn) {
  if (qpn >= timers_.size()) timers_.resize(qpn + 1);
  const auto period = requester::timeout(qp);
  timers_[qpn].period = period ? Time{*period} : kNever;
}

void Timer::start(std::uint32_t qpn) {
  State& timer = timers_[qpn];
  if (timer.deadline != kNever || timer.period == kNever) return;
  const Time tick = port_.params.timer.tick;
  timer.deadline = (now() + timer.period + tick - Time{1}) / tick * tick;
  check_by(qpn, timer.deadline);
}

void Timer::on_ack(const RequesterContext& qp, std::uint32_t qpn, bool progress) {
  const bool waiting = requester::awaits_ack(qp);
  if (qpn >= timers_.size() || (waiting && !progress)) return;
  timers_[qpn].deadline = kNever;
  if (waiting) start(qpn);
}

void Timer::check_by(std::uint32_t qpn, Time at) {
  if (at >= timers_[qpn].check_at) return;
  timers_[qpn].check_at = at;
  checks_.emplace(at, qpn);
  alarm_.ring_by(at);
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
    port_.visit_requester(
        qpn, now(), [this, qpn](RequesterContext& qp, Time when) { time_out(qp, qpn, when); });
  }
  if (!checks_.empty()) alarm_.ring_by(checks_.top().first);
}

void Timer::time_out(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (!qp.valid || qp.error || !requester::awaits_ack(qp)) return;
  ++port_.counters.timeouts;
  const QpError error = requester::take_timeout(qp, port_.retry_limits());
  if (error != QpError::kNone) return port_.fail(qp, qpn, error, at);
  port_.wake(qp, qpn, at);
}

}  // namespace hblsim::nic
