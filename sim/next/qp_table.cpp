#include "sim/next/qp_table.h"

#include <utility>

#include "sim/core/psn.h"

namespace hblsim::next {

bool QpTable::can_send(const Qp& qp, std::uint32_t qpn) const {
  // Leaves room in half the PSN ring for the longest read, which takes all its PSNs at once.
  constexpr std::uint32_t kMaxOutstandingPsns = psn::kHalf - hw::kMaxMessageBytes / 256 - 1;
  if (qp.execution_index == qp.pi) return false;
  if (qp.flushes_sends()) return true;
  const bool finishes_entry =
      qp.state == QpState::kSqDrain &&
      index_distance(qp.ci, qp.execution_index) < progress(qpn).outstanding.size();
  return (qp.state == QpState::kRts || finishes_entry) && !qp.held && !qp.awaits_rnr_timer &&
         psn::distance(qp.oldest_unacked_psn, qp.next_psn) < kMaxOutstandingPsns;
}

std::optional<nic::BasicFetchRequest<Rings>> QpTable::next_fetch(const Qp& qp, std::uint32_t qpn,
                                                                 Time /*at*/) {
  if (!can_send(qp, qpn)) return std::nullopt;
  return {{qpn, formats::regs::kKernelAsid, queue_of(qp, qpn), qp.execution_index,
           index_distance(qp.execution_index, qp.pi)}};
}

std::string_view QpTable::waits_for(const Qp& qp, std::uint32_t qpn) const {
  if (!qp.sends() && !qp.flushes_sends()) return "RTS";
  if (qp.awaits_rnr_timer) return "its peer to post a receive buffer";
  if (qp.retries != 0) return "an acknowledgement, and is resending";
  if (!progress(qpn).outstanding.empty()) return "an acknowledgement";
  return qp.state == QpState::kSqDrain ? "RTS" : "the transmitter";
}

void QpTable::complete(std::uint32_t qpn, std::uint32_t cq, hw::Cqe cqe, Time at, bool solicited) {
  cqe.qpn = qpn;
  Rings::Completion completion{cqe, lifetime(qpn), solicited, cqe.source == hw::Source::kSendRing};
  const ReceiveQueue* queue = tables.receive_queues.find(cqe.receive_queue);
  if (queue != nullptr && queue->setup.shared != 0) completion.lifetime.reset();
  commit(at, [this, cq, completion, owner = lifetime(qpn)] {
    if (tables.cqs.complete(cq_writer, cq, completion, now())) return;
    overruns_.push(owner, now());
  });
}

void QpTable::fail_for_overrun(const Lifetime& owner) {
  const auto progress = owner.lock();
  if (progress == nullptr) return;
  visit(progress->qpn, now(), [this, owner, qpn = progress->qpn](Qp& qp, Time at) {
    if (!owner.expired() && qp.state != QpState::kError) fail(qp, qpn, "its CQ was overrun", at);
  });
}

void QpTable::fail(Qp& qp, std::uint32_t qpn, std::string_view why, Time at) {
  constexpr std::uint32_t kFatalEvent = 1;  // of ibv_event_type
  port.explain_error(qpn, why);
  raise(formats::eqe::Type::kQpError, qpn, kFatalEvent, at);
  enter_error(qp, qpn, at);
}

void QpTable::raise(formats::eqe::Type type, std::uint32_t qpn, std::uint32_t data, Time at) {
  commit(at, [this, event = nic::Event{type, qpn, data}] {
    tables.cqs.after_writes([this, event](Time when) { port.seams.event_queue.send(event, when); });
  });
}

std::optional<Pieces> QpTable::find_pieces(const Buffers& buffers, std::uint32_t offset,
                                           std::uint32_t bytes, std::uint64_t rights, Time& at) {
  Pieces pieces;
  std::uint32_t done = 0;
  for (unsigned i = 0; i < buffers.count && bytes != 0; ++i) {
    const hw::Sge& sge = buffers.sges[i];
    if (offset >= sge.bytes) {
      offset -= sge.bytes;
      continue;
    }
    const std::uint32_t taken = std::min(bytes, sge.bytes - offset);
    const auto where = tables.keys.check(
        {sge.key, buffers.asid, sge.address + offset, taken, rights}, at, port.counters);
    if (!where) return std::nullopt;
    pieces.all[pieces.count++] = {*where, done, taken};
    done += taken;
    bytes -= taken;
    offset = 0;
  }
  return pieces;
}

bool QpTable::scatter(const Buffers& buffers, std::uint32_t offset, std::span<std::uint8_t> data,
                      Time& at, AccessTrace& trace) {
  const std::optional<Pieces> pieces = find_pieces(
      buffers, offset, static_cast<std::uint32_t>(data.size()), hw::regs::access::kLocalWrite, at);
  if (!pieces) return false;
  for (const auto& [where, done, bytes] : *pieces)
    port.dma.write(where, data.subspan(done, bytes), at, track(), &trace);
  return true;
}

}  // namespace hblsim::next
