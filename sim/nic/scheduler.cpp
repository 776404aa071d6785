#include "sim/nic/scheduler.h"

#include <utility>

namespace hblsim::nic {

Scheduler::Scheduler(PortCore& port)
    : port_(port), paced_([this](Runnable qp) { port_.seams.scheduler.send(qp, now()); }) {
  port.seams.scheduler.bind(*this);
  port.meter("scheduler", picker_);
}

void Scheduler::accept(Runnable qp, Time at) {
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
      port_.visit_requester(next.qpn, at, [this, qpn = next.qpn](RequesterContext& qp, Time when) {
        begin_turn(qp, qpn, when);
      });
    }
  }
}

void Scheduler::begin_turn(RequesterContext& qp, std::uint32_t qpn, Time at) {
  const QueueFacts queue = port_.queue_facts(qp);
  if (!qp.valid) port_.report(qpn, QpError::kScheduledInvalidQp, at);
  if (!requester::can_send(qp, queue.ring)) return end_turn(qp, qpn, at);

  // A message that is under way is probably long, so reading ahead would be wasted.
  const bool under_way = qp.next_psn != qp.sending_base_psn;
  const std::uint32_t available = under_way ? 1 : requester::entries_to_send(qp, queue.ring);
  const auto send = [this, qpn](std::vector<SendWork> entries, Time when) {
    port_.seams.tx.send({qpn, std::move(entries)}, when);
  };
  port_.seams.wqe_fetch.send({qpn, qp.asid, queue, qp.execution_index, available, send}, at);
}

void Scheduler::end_turn(RequesterContext& qp, std::uint32_t qpn, Time at) {
  --turns_;
  if (qp.pacing_cycles != 0 && requester::can_send(qp, port_.rules.ring(qp))) {
    paced_.push({qpn, qp.route.priority}, at + port_.params.cycles(qp.pacing_cycles));
  } else {
    qp.in_work = false;
    port_.wake(qp, qpn, at);
  }
  pick();
}

}  // namespace hblsim::nic
