#include "sim/port/scheduler.h"

#include <utility>

namespace hblsim::nic {

Scheduler::Scheduler(PortServices& port, std::function<void(std::uint32_t qpn, Time)> begin_turn)
    : port_(port),
      begin_turn_(std::move(begin_turn)),
      paced_([this](Runnable qp) { accept(qp, now()); }) {
  port.seams.scheduler.bind(*this);
  port.meter("scheduler", picker_);
}

void Scheduler::accept(Runnable qp, Time at) {
  if (const auto held = holds_.extract(qp.qpn); held && held.mapped() > at) {
    return paced_.push(qp, held.mapped());
  }
  queues_[qp.priority].push({qp.qpn, at});
  pick();
}

void Scheduler::pick() {
  for (Fifo<Queued>& queue : queues_) {
    while (!queue.empty() && turns_ < port_.params.scheduler.turns) {
      const Queued next = queue.pop();
      ++turns_;
      const Time at = picker_.use(std::max(next.since, now()),
                                  port_.params.cycles(port_.params.scheduler.cycles));
      begin_turn_(next.qpn, at);
    }
  }
}

void Scheduler::end_turn() {
  --turns_;
  pick();
}

}  // namespace hblsim::nic
