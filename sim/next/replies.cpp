#include "sim/next/replies.h"

#include <utility>

#include "sim/core/psn.h"

namespace hblsim::next {

using roce::Operation;

namespace {

std::optional<std::uint32_t> psn_answered_by(const Reply& reply) {
  return reply.opcode.is(Operation::kAck) ? std::nullopt : std::optional(reply.psn);
}

// A read or an atomic counts against max_dest_rd_atomic until its last packet leaves.
void note_answer(Progress& progress, std::optional<std::uint32_t> psn) {
  auto& unanswered = progress.unanswered;
  while (psn && !unanswered.empty() && !psn::before(*psn, unanswered.front()))
    unanswered.pop_front();
}

}  // namespace

void Replies::send(std::uint32_t qpn, const Reply& reply, Time at) {
  qps_.commit(at, [this, qp = qps_.lifetime(qpn), reply] { enqueue(qp, reply); });
}

void Replies::enqueue(const Lifetime& qp, const Reply& reply) {
  const auto progress = qp.lock();
  if (progress == nullptr) return;
  const CardParams& params = qps_.port.params;
  const bool read = reply.opcode.is(Operation::kReadResponse);
  if (!read && progress->replies.empty() && progress->replies_in_buffer == 0) {
    note_answer(*progress, psn_answered_by(reply));
    return mac_.send_ack(build(progress->qpn, reply),
                         now() + params.cycles(params.tx.packet_cycles));
  }
  if (progress->replies.empty()) waiting_.push(qp);
  // A read that is asked for again makes what was queued from there on useless.
  if (read) {
    std::erase_if(progress->replies, [&](const Reply& queued) {
      return queued.opcode.is(Operation::kReadResponse) && !psn::before(queued.psn, reply.psn);
    });
  }
  progress->replies.push_back(reply);
  issue();
}

PacketPtr Replies::build(std::uint32_t qpn, const Reply& reply) const {
  PacketPtr packet = qps_.port.packet_for(reply.route, qpn);
  packet->kind = PacketKind::kStandard;
  packet->psn = reply.psn;
  packet->syndrome = reply.syndrome;
  packet->standard = {.opcode = reply.opcode,
                      .msn = reply.msn,
                      .atomic_value = reply.old_value ? *reply.old_value : 0};
  return packet;
}

void Replies::issue() {
  while (!waiting_.empty() && buffer_.has_room()) {
    const auto progress = waiting_.pop().lock();
    if (progress == nullptr) continue;
    in_buffer_.push({progress, psn_answered_by(progress->replies.front())});
    send_next(*progress);
    if (!progress->replies.empty()) waiting_.push(progress);
  }
}

void Replies::send_next(Progress& progress) {
  const CardParams& params = qps_.port.params;
  const Time built = builder_.use(now(), params.cycles(params.tx.packet_cycles));
  Time at = built;
  Reply& reply = progress.replies.front();
  std::uint32_t bytes = std::min(reply.bytes, reply.mtu_bytes);
  std::optional<VirtualAddress> source;
  if (bytes != 0) {
    source = qps_.tables.keys.check(
        {reply.key, reply.asid, reply.address, bytes, hw::regs::access::kRemoteRead, progress.qpn},
        at, qps_.port.counters);
  }
  if (bytes != 0 && !source) {
    qps_.port.explain_error(progress.qpn,
                            "a region or a window was withdrawn while a peer was reading it");
    reply = {reply.route,
             {reply.opcode.service, Operation::kAck},
             reply.psn,
             reply.msn,
             roce::kAccessNak};
    bytes = 0;
  }

  reply.opcode.last = bytes == reply.bytes;
  PacketPtr packet = build(progress.qpn, reply);
  packet->payload_bytes = bytes;
  packet->journey = {reply.journey.sender, reply.journey.wqe_index, reply.opcode.last, built};
  auto& unsent_packets = progress.unsent_read_packets;
  packet->journey.resent = !unsent_packets.contains(reply.psn);
  if (packet->carries_data() && !packet->journey.resent) {
    const std::uint32_t left = unsent_packets.extract(reply.psn).mapped() - 1;
    if (left != 0) unsent_packets[psn::add(reply.psn, 1)] = left;
  }
  ++progress.replies_in_buffer;
  const nic::TxBuffer::SliceId slice = buffer_.open(std::move(packet), at);
  if (source) buffer_.read(slice, *source, 0, bytes, at);
  buffer_.close(slice, at);

  if (reply.opcode.last) return progress.replies.pop_front();
  reply.opcode.first = false;
  reply.psn = psn::add(reply.psn, 1);
  reply.address += bytes;
  reply.bytes -= bytes;
}

void Replies::on_sent() {
  const Buffered sent = in_buffer_.pop();
  const auto progress = sent.qp.lock();
  if (progress == nullptr) return;
  --progress->replies_in_buffer;
  note_answer(*progress, sent.answers_psn);
}

}  // namespace hblsim::next
