#include "sim/next/sender.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/next/congestion.h"

namespace hblsim::next {
namespace {

constexpr Time kTimeoutUnit = std::chrono::nanoseconds(4096);

}  // namespace

void Sender::step(Qp& qp, Turn& turn, Time at) {
  auto& outstanding = qps_.progress(turn.qpn).outstanding;
  const std::uint32_t position = index_distance(qp.ci, qp.execution_index);
  if (qp.flushes_sends()) {
    const hw::SendWqe& entry = turn.entry().wqe;
    requester_.complete(qp, turn.qpn,
                        {entry.wr_id, entry.opcode, entry.flags, hw::Status::kFlushed}, at);
    ++turn.next_entry;
    qp.execution_index = qp.ci;
    return;
  }
  const Time built = at;
  if (position == outstanding.size() && !begin_entry(qp, turn, at)) return;
  qp.held = outstanding[position].status != hw::Status::kSuccess;
  if (qp.held) return;
  if (!is_local(outstanding[position].opcode))
    return send_packet(qp, turn, outstanding[position], built, at);
  ++turn.next_entry;
  qp.execution_index = index_after(qp.execution_index);
  requester_.retire(qp, turn.qpn, at);
}

LocalError Sender::change_window(const Qp& qp, const Turn& turn, Time& at) {
  const hw::SendWqe& entry = turn.entry().wqe;
  Keys& keys = qps_.tables.keys;
  const std::string_view why =
      entry.opcode == hw::Opcode::kBindWindow
          ? keys.bind(entry, qp.asid, turn.qpn, at, port_.counters)
          : keys.invalidate(entry.immediate, qp.asid, std::nullopt, at, port_.counters);
  return {why.empty() ? hw::Status::kSuccess : hw::Status::kWindowBind, why};
}

// False if the entry must wait, or has failed.
bool Sender::begin_entry(Qp& qp, const Turn& turn, Time& at) {
  const hw::SendWqe& entry = turn.entry().wqe;
  SendRequest begun = request_of(qp, entry);
  const bool fenced = (entry.flags & hw::send_flag::kFence) != 0;
  const bool over_limit = begun.wants_answer() && qp.reads_and_atomics >= qp.max_reads_and_atomics;
  // A window changes only once all before has succeeded, since that cannot be undone.
  qp.held = is_local(entry.opcode) ? !qps_.progress(turn.qpn).outstanding.empty()
                                   : qp.reads_and_atomics != 0 && (fenced || over_limit);
  if (qp.held) return false;
  port_.tell(&Probe::wqe, turn.qpn, turn.entry().index, Probe::Raw(formats::bytes_of(entry)), at);

  // The NIC reads a rendezvous into a buffer of the receive queue's domain.
  const ReceiveQueue* queue = qps_.tables.receive_queues.find(qp.receive_queue);
  if (queue != nullptr && queue->setup.max_tags != 0) {
    begun.buffers.asid = static_cast<std::uint32_t>(queue->setup.asid);
  }
  LocalError error = check(qp, entry, begun, port_.params.next.capabilities());
  if (error.status == hw::Status::kSuccess && is_local(entry.opcode))
    error = change_window(qp, turn, at);
  const std::uint64_t rights = begun.wants_answer() ? hw::regs::access::kLocalWrite : 0;
  if (error.status == hw::Status::kSuccess &&
      !qps_.find_pieces(begun.buffers, 0, begun.bytes, rights, at)) {
    error = {
        hw::Status::kLocalProtection,
        "an lkey does not cover its buffer in this QP's protection domain, with the rights needed"};
  }

  SendRequest& request = qps_.progress(turn.qpn).outstanding.emplace_back(begun);
  if (request.wants_answer()) ++qp.reads_and_atomics;
  if (error.status == hw::Status::kSuccess) return true;
  qp.held = true;
  requester_.fail(qp, turn.qpn, request, error.status, error.why, at);
  return false;
}

void Sender::send_packet(Qp& qp, Turn& turn, SendRequest& request, Time built, Time at) {
  const hw::SendWqe& entry = turn.entry().wqe;
  const bool reliable = qp.reliable();
  PacketPtr owner = port_.packet_for(qp.route(), turn.qpn);
  Packet& packet = *owner;
  const std::uint32_t offset = describe_packet(packet, qp, entry, request);

  // The entry may have been read again, and changed, since its length was checked.
  const bool is_inline = (request.flags & hw::send_flag::kInline) != 0;
  if (is_inline)
    std::copy_n(entry.inline_data.begin() + offset, packet.payload_bytes, packet.buffer.begin());
  const std::optional<Pieces> reads =
      qps_.find_pieces(request.buffers, offset, is_inline ? 0 : packet.payload_bytes, 0, at);
  if (!reads) {
    qp.held = true;
    return requester_.fail(qp, turn.qpn, request, hw::Status::kLocalProtection,
                           "its region was deregistered", at);
  }

  const bool resent = qp.next_psn != qp.first_unsent_psn;
  const bool last = packet.standard.opcode.last;
  qp.next_psn = last ? psn::add(request.first_psn, request.psns) : psn::add(qp.next_psn, 1);
  if (!resent) qp.first_unsent_psn = qp.next_psn;
  packet.journey = {port_.id, qp.execution_index, last, built};
  packet.journey.resent = resent;
  if (request.wants_answer()) packet.journey.read.translated = at;  // its keys are checked
  dcqcn::pace(qps_, qp, packet, turn.packets == 0, at);
  count_packet(qp, turn, last);
  if (last) qp.execution_index = index_after(qp.execution_index);
  // Counted from the start, because programs choose their PSNs at random.
  const bool ack_due = psn::distance(qp.start_psn, qp.next_psn) % kAckIntervalPackets == 0;
  packet.ack_request = reliable && (last || ack_due || !goes_on(qp, turn));
  requester_.timer().set_period(turn.qpn, !reliable || qp.timeout == 0
                                              ? kNever
                                              : kTimeoutUnit * (std::int64_t{1} << qp.timeout));

  const nic::TxBuffer::SliceId slice = buffer.open(std::move(owner), at);
  for (const auto& [where, done, bytes] : *reads) {
    // With no acknowledgement to wait for, a message is complete once its buffer has been read.
    buffer.read(slice, where, done, bytes, at, reliable ? Done{} : qps_.track());
  }
  buffer.close(slice, at);
  if (reliable) return;
  qp.oldest_unacked_psn = qp.next_psn;
  requester_.retire(qp, turn.qpn, at);
}

}  // namespace hblsim::next
