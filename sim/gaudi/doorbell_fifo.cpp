#include "sim/gaudi/doorbell_fifo.h"

#include <algorithm>

namespace hblsim::gaudi {

using formats::get;

void report_overrun(nic::PortServices& port, unsigned fifo, std::uint64_t bytes) {
  port.warn("FIFO overrun",
            "FIFO {} overran its {} bytes, and a message is lost; wait for its consumer index "
            "before each store",
            fifo + 1, bytes);
  port.seams.event_queue.send({formats::eqe::Type::kFifoOverrun, fifo, 0}, now());
}

DoorbellFifo::DoorbellFifo(QpTable& qps, Congestion& congestion, BackPressure& back_pressure)
    : qps_(qps),
      congestion_(congestion),
      back_pressure_(back_pressure),
      next_([this] { take_next(); }) {
  port_.seams.doorbell_fifo.bind(*this, 1);
  port_.meter("doorbell_fifo", occupancy_);
}

void DoorbellFifo::configure(unsigned fifo, const formats::regs::Fifo& setup) {
  State& state = fifos_[fifo];
  state = {.setup = setup, .size = state.size, .generation = state.generation + 1};
}

void DoorbellFifo::store(unsigned fifo, unsigned offset, std::span<const std::uint8_t> data) {
  State& state = fifos_[fifo];
  if (state.setup.enabled == 0) {
    return port_.warn(
        "store to a closed FIFO",
        "a store to FIFO {}, which is not set up, is dropped; regs_offset counts bytes", fifo + 1);
  }
  offset %= state.message_bytes();
  std::ranges::copy(data, state.gathered.begin() + offset);
  if (offset + data.size() == state.message_bytes()) push(fifo);
}

void DoorbellFifo::push(unsigned fifo) {
  State& state = fifos_[fifo];
  const std::uint32_t bytes = state.message_bytes();
  port_.tell(&Probe::doorbell, fifo, Probe::Raw(state.gathered).first(bytes), now());
  port_.tell(&PathProbe::posted, now());
  ++port_.counters.doorbells;
  if (state.used_bytes + bytes > state.size.bytes)
    return report_overrun(port_, fifo, state.size.bytes);
  state.used_bytes += bytes;
  ++queued_;
  port_.seams.doorbell_fifo.send({fifo, state.generation, state.gathered, now()}, now());
  take_next();
}

void DoorbellFifo::accept(nic::FifoEntry entry, Time at) {
  --queued_;
  current_ = entry;
  dequeued_ = at;
  at += port_.params.cycles(port_.params.doorbell_fifo.cycles);
  const State& state = fifos_[entry.fifo];
  if (entry.generation != state.generation) return consumed(at);
  if (state.setup.congestion == 0) return ring(at);

  const auto qpn = get<std::uint32_t>(entry.message, formats::cc_message::kQpn);
  qps_.visit(qpn, at, [this, qpn](RequesterContext& qp, Time when) {
    congestion_.apply(qp, qpn, current_.message, when);
    consumed(when);
  });
}

void DoorbellFifo::ring(Time at) {
  const auto qpn = get<std::uint32_t>(current_.message, formats::doorbell::kQpn);
  const auto pi = get<std::uint32_t>(current_.message, formats::doorbell::kPi);
  const auto asid = static_cast<std::uint32_t>(fifos_[current_.fifo].setup.user_asid);
  const auto visit = [this, qpn, pi](RequesterContext& qp, QpError error, Time when) {
    if (error != QpError::kNone) {
      qps_.fail(qp, qpn, error, when, fmt::format("producer index {}", pi));
    } else {
      port_.tell(&PathProbe::rung, qpn, qp.local_pi, current_.arrived, dequeued_, when);
      back_pressure_.update(qp, qpn, when);
      qps_.wake(qp, qpn, when);
    }
    consumed(when);
  };
  qps_.seams.requester_context.send(DoorbellVisit{qpn, pi, asid, visit}, at);
}

void DoorbellFifo::consumed(Time at) {
  State& state = fifos_[current_.fifo];
  if (current_.generation == state.generation) {
    state.used_bytes -= state.message_bytes();
    state.consumed_bytes += state.message_bytes();
    const std::uint32_t ci = qps_.rules.fifo_ci(state.consumed_bytes);
    port_.dma.post({static_cast<std::uint32_t>(state.setup.ci_asid), state.setup.ci_address},
                   formats::bytes_of(ci), at);
  }
  occupancy_.occupy(dequeued_, at);
  free_at_ = at;
  owes_credit_ = true;
  take_next();
}

void DoorbellFifo::take_next() {
  if (!owes_credit_ || queued_ == 0) return;
  if (free_at_ > now()) return next_.schedule_by(free_at_);
  owes_credit_ = false;
  port_.seams.doorbell_fifo.return_credit();
}

}  // namespace hblsim::gaudi
