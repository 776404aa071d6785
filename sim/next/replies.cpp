#include "sim/next/replies.h"

#include <utility>

#include "sim/core/psn.h"

namespace hblsim::next {

using roce::Operation;

void Replies::send(std::uint32_t qpn, const Reply& reply, Time at) {
  qps_.commits.then(
      at, [this, replier = Replier{qpn, qps_.live(qpn).epoch}, reply] { enqueue(replier, reply); });
}

void Replies::enqueue(Replier replier, const Reply& reply) {
  Live* const live = qps_.live_in(replier.qpn, replier.epoch);
  if (live == nullptr) return;
  const CardParams& params = qps_.port.params;
  const bool read = reply.opcode.is(Operation::kReadResponse);
  if (!read && live->replies.empty() && live->replies_in_buffer == 0) {
    return mac_.send_ack(build(replier.qpn, reply), now() + params.cycles(params.tx.packet_cycles));
  }
  if (live->replies.empty()) waiting_.push(replier);
  // A read that is asked for again makes what was queued from there on useless.
  if (read) {
    std::erase_if(live->replies, [&](const Reply& queued) {
      return queued.opcode.is(Operation::kReadResponse) && !psn::before(queued.psn, reply.psn);
    });
  }
  live->replies.push_back(reply);
  issue();
}

PacketPtr Replies::build(std::uint32_t qpn, const Reply& reply) const {
  PacketPtr packet = make_packet();
  qps_.port.address(*packet, reply.route, qpn);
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
    const Replier replier = waiting_.pop();
    Live* const live = qps_.live_in(replier.qpn, replier.epoch);
    if (live == nullptr) continue;
    send_next(replier, *live);
    if (!live->replies.empty()) waiting_.push(replier);
  }
}

void Replies::send_next(Replier replier, Live& live) {
  const CardParams& params = qps_.port.params;
  Time at = builder_.use(now(), params.cycles(params.tx.packet_cycles));
  Reply& reply = live.replies.front();
  std::uint32_t bytes = std::min(reply.bytes, reply.mtu_bytes);
  std::optional<VirtualAddress> source;
  if (bytes != 0) {
    source = qps_.tables.keys.check(
        {reply.key, reply.asid, reply.address, bytes, hw::regs::access::kRemoteRead}, at,
        qps_.port.counters);
  }
  if (bytes != 0 && !source) {
    qps_.explain(replier.qpn, "a region was deregistered while a peer was reading it");
    reply = {reply.route,
             {reply.opcode.service, Operation::kAck},
             reply.psn,
             reply.msn,
             roce::kAccessNak};
    bytes = 0;
  }

  reply.opcode.last = bytes == reply.bytes;
  PacketPtr packet = build(replier.qpn, reply);
  packet->payload_bytes = bytes;
  const std::span<std::uint8_t> payload = packet->payload();
  ++live.replies_in_buffer;
  in_buffer_.push(replier);
  const nic::TxBuffer::SliceId slice = buffer_.open(std::move(packet), reply.repeated, at);
  if (source) buffer_.read(slice, *source, payload, at);
  buffer_.close(slice, at);

  if (reply.opcode.last) return live.replies.pop_front();
  reply.opcode.first = false;
  reply.psn = psn::add(reply.psn, 1);
  reply.address += bytes;
  reply.bytes -= bytes;
}

void Replies::on_sent() {
  const Replier replier = in_buffer_.pop();
  if (Live* live = qps_.live_in(replier.qpn, replier.epoch)) --live->replies_in_buffer;
}

}  // namespace hblsim::next
