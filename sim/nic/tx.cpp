#include "sim/nic/tx.h"

#include <algorithm>
#include <utility>

#include "sim/chips/stride.h"
#include "sim/memory/reduction.h"

namespace hblsim::nic {
namespace {

using requester::Step;

// How far TX may run ahead of the clock. Further, and its bookings of the context cache would delay
// other engines' accesses that really come first.
constexpr unsigned kRunAheadCycles = 32;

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

Tx::Tx(PortCore& port, Scheduler& scheduler, Mac& mac, Timer& timer, Retire& retire,
       Congestion& congestion)
    : port_(port),
      scheduler_(scheduler),
      mac_(mac),
      timer_(timer),
      retire_(retire),
      congestion_(congestion),
      resume_([this] { issue(); }) {
  port.seams.tx.bind(*this);
  port.meter("tx_builder", builder_);
  port.meter("tx_datapath", datapath_);
  mac.on_request_sent = [this](std::uint32_t qpn, std::uint32_t payload_bytes) {
    --slices_used_;
    bytes_used_ -= payload_bytes;
    timer_.start(qpn);
    issue();
  };
}

void Tx::accept(Turn turn, Time at) {
  turns_.push({std::move(turn), at});
  issue();
}

void Tx::issue() {
  if (std::exchange(issuing_, true)) return;
  const auto& limits = port_.params.tx;
  while (!visiting_ && !turns_.empty() && slices_used_ < limits.slices &&
         bytes_used_ + kMaxPayloadBytes <= limits.buffer_bytes) {
    const Time at = std::max({now(), turns_.front().ready, builder_.free_at()});
    if (at > now() + port_.params.cycles(kRunAheadCycles)) {
      resume_.ring_by(at);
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
      timer_.prepare(qp, qpn);
      read_payload(std::move(packet), qp.asid, work, next, at);
    } else if (next.kind == Step::Kind::kPassed) {
      ++turn.next_entry;
      retire_.poke(qp, qpn, at);
    }
  }
  if (turn_goes_on(qp, turn)) return;
  turns_.pop();
  scheduler_.end_turn(qp, qpn, at);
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
  ++(step.resent ? port_.counters.retransmitted_packets : port_.counters.data_packets);
  if (!step.resent) port_.counters.payload_bytes += step.bytes;
  ++slices_used_;
  bytes_used_ += step.bytes;

  const std::uint64_t number = slices_read_ + reading_.size();
  const std::uint32_t scale = work.down_converts() ? 2 : 1;
  Slice& slice = reading_.push({std::move(packet), at, 1, work.down_convert});
  if (work.down_converts()) slice.unconverted.resize(std::size_t{step.bytes} * scale);
  const std::span<std::uint8_t> into =
      work.down_converts() ? std::span(slice.unconverted) : slice.packet->payload();

  AccessTrace* const trace = &slice.packet->journey.read;
  if (work.inline_offset) {
    std::copy_n(work.raw.begin() + *work.inline_offset, into.size(), into.begin());
  } else {
    const StrideShape* shape = work.local_stride ? &*work.local_stride : nullptr;
    walk(work.local_address, shape, step.offset * scale, step.bytes * scale,
         [&](std::uint64_t address, std::uint32_t done, std::uint32_t bytes) {
           ++reading_[number - slices_read_].reads;
           port_.dma.read(
               {asid, address}, into.subspan(done, bytes), at,
               [this, number](Time arrival) { payload_read(number, arrival); }, trace);
         });
  }
  payload_read(number, at);
}

void Tx::payload_read(std::uint64_t slice, Time at) {
  Slice& arrived = reading_[slice - slices_read_];
  arrived.ready = std::max(arrived.ready, at);
  --arrived.reads;

  while (!reading_.empty() && reading_.front().reads == 0) {
    Slice full = reading_.pop();
    ++slices_read_;
    if (!full.unconverted.empty()) {
      down_convert(full.down_convert, full.packet->payload(), full.unconverted);
    }
    const Time ready = datapath_.use(full.ready, port_.datapath_time(full.packet->payload_bytes));
    full.packet->journey.ready = ready;
    mac_.send_request(std::move(full.packet), ready);
  }
}

}  // namespace hblsim::nic
