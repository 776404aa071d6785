#include "sim/port/tx.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/gaudi/stride.h"
#include "sim/memory/reduction.h"

namespace hblsim::nic {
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

Tx::Tx(PortCore& port, Mac& mac, Retransmit& retransmit, Retire& retire, Congestion& congestion)
    : port_(port),
      scheduler_(port,
                 [this](std::uint32_t qpn, Time at) {
                   port_.visit_requester(qpn, at, [this, qpn](RequesterContext& qp, Time when) {
                     begin_turn(qp, qpn, when);
                   });
                 }),
      buffer_(port, mac),
      retransmit_(retransmit),
      retire_(retire),
      congestion_(congestion),
      resume_([this] { issue(); }) {
  port.seams.tx.bind(*this);
  port.meter("tx_builder", builder_);
  // The question is an empty rendezvous with a PSN that the peer has already had.
  retransmit.ask_for_room = [this, &mac](const RequesterContext& qp, std::uint32_t qpn, Time at) {
    PacketPtr question = make_packet();
    port_.address(*question, qp.route, qpn);
    question->kind = PacketKind::kWriteRendezvous;
    question->psn = psn::previous(qp.oldest_unacked_psn);
    question->key = qp.remote_key;
    mac.send_ack(std::move(question), at);
  };
  buffer_.on_sent = [this](std::uint32_t qpn, bool /*request*/) {
    retransmit_.on_sent(qpn);
    issue();
  };
}

void Tx::begin_turn(RequesterContext& qp, std::uint32_t qpn, Time at) {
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

void Tx::end_turn(RequesterContext& qp, std::uint32_t qpn, Time at) {
  if (qp.pacing_cycles != 0 && requester::can_send(qp, port_.rules.ring(qp))) {
    scheduler_.accept_later({qpn, qp.scheduling_priority()},
                            at + port_.params.cycles(qp.pacing_cycles));
  } else {
    qp.in_work = false;
    port_.wake(qp, qpn, at);
  }
  scheduler_.end_turn();
}

void Tx::accept(Turn turn, Time at) {
  turns_.push({std::move(turn), at});
  issue();
}

void Tx::issue() {
  if (std::exchange(issuing_, true)) return;
  while (!visiting_ && !turns_.empty() && buffer_.has_room()) {
    const Time at = std::max({now(), turns_.front().ready, builder_.free_at()});
    if (at > now() + buffer_.run_ahead()) {
      resume_.schedule_by(at);
      break;
    }
    visiting_ = true;
    port_.visit_requester(turns_.front().turn.qpn, at, [this](RequesterContext& qp, Time when) {
      step(qp, when);
      visiting_ = false;
      issue();
    });
  }
  issuing_ = false;
}

// A rollback or an error since the fetch ends a turn too: its entries are no longer next.
bool Tx::turn_goes_on(const RequesterContext& qp, const QueuedTurn& turn) const {
  return turn.next_entry < turn.turn.entries.size() && turn.packets < std::max(qp.burst, 1U) &&
         turn.turn.entries[turn.next_entry].index == qp.execution_index &&
         requester::can_send(qp, port_.rules.ring(qp));
}

void Tx::step(RequesterContext& qp, Time at) {
  at = builder_.use(at, port_.params.cycles(port_.params.tx.packet_cycles));
  QueuedTurn& turn = turns_.front();
  const std::uint32_t qpn = turn.turn.qpn;

  if (turn_goes_on(qp, turn)) {
    const SendWork& work = turn.turn.entries[turn.next_entry];
    if (qp.next_psn == qp.sending_base_psn) {
      const auto raw = Probe::Raw(work.raw).first(port_.queue_facts(qp).send_entry_bytes());
      port_.card.probes.tell(&Probe::wqe, port_.id, qpn, work.index, raw, at);
    }
    const bool no_tunnel = qp.route.encap && port_.encaps[qp.route.encap_id].header_bytes == 0;
    if (work.error != QpError::kNone || no_tunnel) {
      port_.fail(qp, qpn, work.error != QpError::kNone ? work.error : QpError::kTunnelEmpty, at,
                 fmt::format("entry {}, opcode {}", work.index,
                             formats::get(work.raw, formats::swqe::kOpcode)));
    } else if (const Step next = requester::step(qp, port_.rules, work);
               next.kind == Step::Kind::kPacket) {
      // A QP that has the port to itself goes straight on to its next burst.
      if (++turn.packets >= qp.burst && qp.pacing_cycles == 0 && scheduler_.uncontended()) {
        turn.packets = 0;
      }
      if (next.last) ++turn.next_entry;
      // What follows a packet may send none, as a NOP does, so look before leaving it unasked.
      const bool last_for_now =
          !turn_goes_on(qp, turn) || turn.turn.entries[turn.next_entry].verb != Verb::kWrite;
      PacketPtr packet = build(qp, qpn, work, next);
      packet->journey = {port_.id, work.index, next.last, at};
      packet->ack_request =
          requester::take_ack_request(qp, last_for_now || (next.last && work.ack_request));
      if (packet->ack_request && !next.resent) congestion_.on_ack_request(qp, next.psn, at);
      retransmit_.prepare(qp, qpn);
      read_payload(std::move(packet), qp.asid, work, next, at);
    } else if (next.kind == Step::Kind::kPassed) {
      ++turn.next_entry;
      retire_.poke(qp, qpn, at);
    } else {
      retransmit_.await_peer_room(qp, qpn);
    }
  }
  if (turn_goes_on(qp, turn)) return;
  turns_.pop();
  end_turn(qp, qpn, at);
}

PacketPtr Tx::build(const RequesterContext& qp, std::uint32_t qpn, const SendWork& work,
                    const Step& step) const {
  PacketPtr packet = make_packet();
  port_.address(*packet, qp.route, qpn);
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

void Tx::read_payload(PacketPtr packet, std::uint32_t asid, const SendWork& work, const Step& step,
                      Time at) {
  const TxBuffer::SliceId slice = buffer_.open(std::move(packet), step.resent, at);
  const std::span<std::uint8_t> into = buffer_.room_for(slice, work.down_convert);
  if (work.inline_offset) {
    std::copy_n(work.raw.begin() + *work.inline_offset, into.size(), into.begin());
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
           buffer_.read(slice, {asid, address}, into.subspan(done, bytes), at);
         });
  }
  buffer_.close(slice, at);
}

}  // namespace hblsim::nic
