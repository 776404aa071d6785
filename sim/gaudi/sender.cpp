#include "sim/gaudi/sender.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/gaudi/stride.h"

namespace hblsim::gaudi {
namespace {

using requester::Step;

PacketKind packet_kind(const SendWork& work) {
  switch (work.verb) {
    case Verb::kWriteRendezvous:
      return PacketKind::kWriteRendezvous;
    case Verb::kReadRendezvous:
      return PacketKind::kReadRendezvous;
    case Verb::kFetchAdd:
      return PacketKind::kFetchAdd;
    default:
      return work.remote_stride ? PacketKind::kStrideWrite : PacketKind::kWrite;
  }
}

}  // namespace

Sender::Sender(QpTable& qps, nic::Mac& mac, Retire& retire, Congestion& congestion)
    : Tx(qps, mac),
      mac_(mac),
      retire_(retire),
      congestion_(congestion),
      timer_(port_.params, [this](std::uint32_t qpn) {
        qps_.visit(qpn, now(),
                   [this, qpn](RequesterContext& qp, Time at) { time_out(qp, qpn, at); });
      }) {
  buffer.on_sent = [this](std::uint32_t qpn, bool /*request*/) {
    timer_.start(qpn);
    issue();
  };
}

void Sender::step(RequesterContext& qp, Turn& turn, Time at) {
  const std::uint32_t qpn = turn.qpn;
  const SendWork& work = turn.entry();
  if (qp.next_psn == qp.sending_base_psn) {
    const auto raw = Probe::Raw(work.raw).first(qps_.queue_of(qp).send_entry_bytes());
    port_.tell(&Probe::wqe, qpn, work.index, raw, at);
  }
  const bool no_tunnel = qp.route.encap && qps_.encap_of(qp.route).header_bytes == 0;
  if (work.error != QpError::kNone ||
      (no_tunnel && qps_.rules.checks().on(QpError::kTunnelEmpty))) {
    return qps_.fail(qp, qpn, work.error != QpError::kNone ? work.error : QpError::kTunnelEmpty, at,
                     fmt::format("entry {}, opcode {}", work.index,
                                 formats::get(work.raw, formats::swqe::kOpcode)));
  }
  if ((no_tunnel || work.undefined != QpError::kNone) && qp.next_psn == qp.sending_base_psn) {
    qps_.warn_of(qpn, no_tunnel ? QpError::kTunnelEmpty : work.undefined,
                 "the chip does not check this, and what it then does is not published");
  }
  const Step next = requester::step(qp, qps_.rules, work);
  if (next.kind == Step::Kind::kPassed) {
    ++turn.next_entry;
    return retire_.poke(qp, qpn, at);
  }
  timer_.set_period(qpn, requester::timeout(qp));
  if (next.kind == Step::Kind::kHeld) return timer_.start(qpn);

  count_packet(qp, turn, next.last);
  // What follows a packet may send none, as a NOP does, so look before leaving it unasked.
  const bool last_for_now = !goes_on(qp, turn) || turn.entry().verb != Verb::kWrite;
  PacketPtr packet = build(qp, qpn, work, next);
  packet->journey = {port_.id, work.index, next.last, at};
  packet->journey.resent = next.resent;
  packet->ack_request =
      requester::take_ack_request(qp, last_for_now || (next.last && work.ack_request));
  if (packet->ack_request && !next.resent) congestion_.on_ack_request(qp, next.psn, at);
  read_payload(std::move(packet), qp.asid, work, next, at);
}

PacketPtr Sender::build(const RequesterContext& qp, std::uint32_t qpn, const SendWork& work,
                        const Step& step) const {
  PacketPtr packet = qps_.packet_for(qp.route, qpn);
  packet->kind = packet_kind(work);
  packet->psn = step.psn;
  packet->key = qp.remote_key;
  packet->message_bytes = work.wire_bytes;
  packet->payload_bytes = step.bytes;
  packet->reduction = work.reduction;
  packet->atomic_value = work.operand;
  if (step.last) packet->signal = work.signal;

  if (is_rendezvous(work.verb)) {
    packet->address = step.peer_entry;
  } else if (work.remote_stride) {
    packet->address = work.remote_address;
    packet->stride = *work.remote_stride;
    packet->stride_offset = step.offset;
  } else {
    const std::uint64_t scale = work.reduction && widens(work.reduction->type) ? 2 : 1;
    packet->address = work.remote_address + step.offset * scale;
  }
  return packet;
}

void Sender::read_payload(PacketPtr packet, std::uint32_t asid, const SendWork& work,
                          const Step& step, Time at) {
  const nic::TxBuffer::SliceId slice = buffer.open(std::move(packet), at, work.down_convert);
  if (work.inline_offset) {
    const std::span<std::uint8_t> into = buffer.room_for(slice);
    // What an entry has no room for is sent as zeros.
    const auto held = std::span(work.raw).subspan(*work.inline_offset);
    const std::size_t bytes = step.offset == 0 ? std::min(held.size(), into.size()) : 0;
    std::fill(std::copy_n(held.begin(), bytes, into.begin()), into.end(), 0);
  } else {
    const std::uint32_t scale = work.down_converts() ? 2 : 1;
    const StrideShape* shape = work.local_stride ? &*work.local_stride : nullptr;
    if (shape != nullptr) {
      port_.card.log.note("strides",
                          "the order and units of a stride write are inferred, not published: "
                          "hblsim counts bytes, first index fastest");
    }
    walk(work.local_address, shape, step.offset * scale, step.bytes * scale,
         [&](std::uint64_t address, std::uint32_t done, std::uint32_t bytes) {
           buffer.read(slice, {asid, address}, done, bytes, at);
         });
  }
  buffer.close(slice, at);
}

void Sender::on_ack(const RequesterContext& qp, std::uint32_t qpn, bool progress) {
  const bool waiting = requester::awaits_ack(qp) || qp.awaiting_peer_room;
  if (progress || !waiting) timer_.stop(qpn);
  if (progress && waiting) timer_.start(qpn);
}

void Sender::time_out(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (!qp.valid || qp.error) return;
  const auto limits = requester::RetryLimits::of(port_.setup);
  if (requester::awaits_ack(qp)) {
    ++port_.counters.timeouts;
    const QpError error = requester::take_timeout(qp, limits);
    return error != QpError::kNone ? qps_.fail(qp, qpn, error, at) : qps_.wake(qp, qpn, at);
  }
  // A report of room in a peer's rendezvous ring may be lost, so a QP that waits for one asks, by
  // an empty rendezvous with a PSN that the peer has already had. A silent peer is an error, but a
  // slow one is not: at the retry limit the QP says that it stops asking, and the peer repeats its
  // reports.
  if (!qp.awaiting_peer_room) return;
  if (qp.timeout_retries >= limits.timeouts && !unanswered_.contains(qpn)) return;
  if (unanswered_[qpn]++ >= limits.timeouts)
    return qps_.fail(qp, qpn, QpError::kTimeoutRetries, at);
  if (qp.timeout_retries < limits.timeouts) ++qp.timeout_retries;
  PacketPtr question = qps_.packet_for(qp.route, qpn);
  question->kind = PacketKind::kWriteRendezvous;
  question->address = qp.timeout_retries >= limits.timeouts ? 1 : 0;  // it is the last
  question->psn = psn::previous(qp.oldest_unacked_psn);
  question->key = qp.remote_key;
  question->journey.built = at;
  mac_.send_ack(std::move(question), at);
  timer_.start(qpn);
}

}  // namespace hblsim::gaudi
