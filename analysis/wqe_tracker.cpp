#include "analysis/wqe_tracker.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/next/rings.h"
#include "sim/next/work.h"

namespace hblsim {
namespace {

std::uint64_t qp_key(PortId where, std::uint32_t qpn) {
  return std::uint64_t{where.card} << 40 | std::uint64_t{where.port} << 32 | qpn;
}

std::string_view operation_of(const PacketHeader& packet) {
  switch (packet.kind) {
    case PacketKind::kFetchAdd:
      return "fetch_add";
    case PacketKind::kWriteRendezvous:
      return "write_rendezvous";
    case PacketKind::kReadRendezvous:
      return "read_rendezvous";
    default:
      return packet.reduction ? "reduce" : "write";
  }
}

// Its packets do not say all this, as a Gaudi's do.
void describe_next(WqeRecord& record, Probe::Raw raw) {
  constexpr auto kOperations = std::to_array<std::string_view>(
      {"write", "write_imm", "send", "send_imm", "read", "compare_swap", "fetch_add", "invalidate",
       "bind", "send_invalidate"});
  const next::hw::SendWqe entry = next::Rings::decode_send(raw, {}, 0).wqe;
  const auto opcode = static_cast<std::size_t>(entry.opcode);
  if (opcode < kOperations.size()) record.operation = kOperations[opcode];
  if (!is_atomic(entry.opcode)) record.bytes = next::request_bytes(entry);
}

bool is_unreliable(const PacketHeader& packet) {
  const formats::roce::Service service = packet.standard.opcode.service;
  return service == formats::roce::Service::kUd || service == formats::roce::Service::kUc;
}

}  // namespace

void WqeTracker::Wqe::advance(Stage stage, Time to, Time service) {
  const Time step = to - record.end;
  if (step <= Time{0}) return;
  record.end = to;
  StageTime& time = record.stages[static_cast<std::size_t>(stage)];
  time.service += std::min(service, step);
  time.waiting += step - std::min(service, step);

  const Stage leg = record.packets != 0 ? std::max(stage, Stage::kWire) : stage;
  const bool continues = record.leg_count != 0 && record.legs[record.leg_count - 1].stage == leg;
  if (!continues && record.leg_count < record.legs.size()) ++record.leg_count;
  record.legs[record.leg_count - 1] = {leg, to};
}

void WqeTracker::Queue::reach(std::uint32_t index) {
  while (!doorbells.empty() && doorbells.front().pi == index) doorbells.pop();
}

// The indices are consecutive, but for one wrap.
WqeTracker::Wqe* WqeTracker::Queue::find(std::uint32_t index) {
  if (open.empty()) return nullptr;
  const std::size_t from_front = index - open.front().record.index;
  const std::size_t from_back = open.back().record.index - index;
  for (const std::size_t place : {from_front, open.size() - 1 - from_back}) {
    if (place < open.size() && open[place].record.index == index) return &open[place];
  }
  return nullptr;
}

WqeTracker::Wqe WqeTracker::Queue::close_first() {
  if (acknowledged != 0) --acknowledged;
  return open.pop();
}

WqeTracker::WqeTracker(const CardParams& card, const FabricParams& fabric, Probes& probes)
    : idle_(card, fabric) {
  probes.add(*this);
  probes.follow_paths(*this);
}

WqeTracker::Queue& WqeTracker::queue_of(PortId where, std::uint32_t qpn) {
  return queues_[qp_key(where, qpn)];
}

// News of a QP can come after it has closed, and must not bring its queue back.
WqeTracker::Queue& WqeTracker::existing_queue(PortId where, std::uint32_t qpn) {
  const auto found = queues_.find(qp_key(where, qpn));
  return found != queues_.end() ? found->second : closed_;
}

WqeTracker::Queue& WqeTracker::sending_queue(const Packet& packet) {
  return existing_queue(packet.journey.sender,
                        packet.is_request() ? packet.source_qpn : packet.destination_qpn);
}

WqeTracker::Wqe* WqeTracker::sender_of(const Packet& packet) {
  // An empty rendezvous only asks for room, and belongs to no WQE.
  const bool asks = packet.kind == PacketKind::kWriteRendezvous && packet.payload_bytes == 0;
  if (asks || !packet.carries_data()) return nullptr;
  Wqe* const found = sending_queue(packet).find(packet.journey.wqe_index);
  // A late duplicate may belong to an earlier WQE of the same index.
  return found != nullptr && found->begun <= packet.journey.built ? found : nullptr;
}

void WqeTracker::rung(PortId where, std::uint32_t qpn, std::uint32_t pi, Time arrived,
                      Time dequeued, Time at) {
  Fifo<Doorbell>& doorbells = queue_of(where, qpn).doorbells;
  if (doorbells.empty() || doorbells.back().pi != pi) doorbells.push({pi, arrived, dequeued, at});
}

void WqeTracker::patched(PortId where, std::uint32_t qpn, std::uint32_t pi, Entries written,
                         Time arrived, Time dequeued, Time at) {
  queue_of(where, qpn).doorbells.push({pi, arrived, dequeued, at, idle_.patch(written)});
}

void WqeTracker::fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time at) {
  queue_of(where, qpn).fetch = {entries, asked, at};
}

void WqeTracker::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) {
  Queue& queue = queue_of(where, qpn);
  if (queue.find(index) != nullptr) return;
  queue.reach(index);

  ++unfinished_;
  queue.healthy_since = std::min(queue.healthy_since, at);
  Wqe& fresh = queue.open.push({.record = {where, qpn, index}, .begun = at});
  if (swqe.size() == sizeof(next::hw::SendWqe)) describe_next(fresh.record, swqe);
  if (queue.doorbells.empty()) {
    // A read endpoint's entries come from its peer, with no doorbell.
    fresh.record.start = fresh.record.end = queue.fetch.asked;
  } else {
    const Doorbell& doorbell = queue.doorbells.front();
    fresh.record.start = fresh.record.end = doorbell.arrived - idle_.pcie();
    const bool by_patcher = doorbell.patcher_service != Time{0};
    const Time fifo = by_patcher ? Time{0} : idle_.fifo();
    fresh.advance(Stage::kDoorbell, doorbell.dequeued + fifo, idle_.pcie() + fifo);
    fresh.advance(by_patcher ? Stage::kPatcher : Stage::kContext, doorbell.taken,
                  by_patcher ? doorbell.patcher_service : idle_.context());
  }
  fresh.advance(Stage::kScheduling, queue.fetch.asked, idle_.pick());
  fresh.advance(Stage::kWqeFetch, queue.fetch.done, idle_.fetch(queue.fetch.entries));
  fresh.advance(Stage::kScheduling, at, idle_.build());
}

void WqeTracker::read_payload(Wqe& owner, const Packet& packet) const {
  const PacketTrace& journey = packet.journey;
  owner.advance(Stage::kScheduling, journey.built, idle_.build(packet));
  owner.advance(Stage::kTranslation, journey.read.translated, idle_.payload_translation(packet));
  owner.advance(Stage::kPayloadRead, journey.ready, idle_.payload_read(packet));
}

// An unreliable WQE ends before its packet is on the wire.
void WqeTracker::buffered(PortId /*where*/, const Packet& packet) {
  Wqe* const owner = is_unreliable(packet) ? sender_of(packet) : nullptr;
  if (owner == nullptr) return;
  read_payload(*owner, packet);
  ++owner->record.packets;
}

void WqeTracker::sent(PortId /*where*/, const Packet& packet, Time at) {
  Wqe* const owner = is_unreliable(packet) ? nullptr : sender_of(packet);
  if (owner == nullptr) return;
  WqeRecord& record = owner->record;
  owner->reliable = true;
  // A read's request and the first packet of its answer have the same PSN.
  const bool repeats = packet.kind == PacketKind::kStandard
                           ? packet.journey.resent
                           : record.packets != 0 && !psn::before(owner->last_psn, packet.psn);
  if (repeats) {
    ++record.resent_packets;
    owner->recovering = true;
    return;
  }
  if (std::exchange(owner->recovering, false))
    owner->advance(Stage::kWire, packet.journey.built, {});
  read_payload(*owner, packet);
  owner->advance(Stage::kWire, at - idle_.mac(), idle_.serialisation(packet));
  owner->last_psn = packet.psn;
  ++record.packets;
  if (packet.kind == PacketKind::kStandard) return;
  record.operation = operation_of(packet);
  record.bytes = packet.message_bytes;
}

void WqeTracker::received(PortId /*where*/, const Packet& packet, Time /*at*/) {
  has_outside_peer_ |= packet.journey.built == kNever;
}

void WqeTracker::executed(PortId where, const Packet& packet, Time at) {
  // Nothing more will be heard of an unreliable packet, or of one from outside the model.
  if (is_unreliable(packet) || packet.journey.built == kNever) {
    completed_bytes_ += packet.payload_bytes;
    return;
  }
  Wqe* const owner = sender_of(packet);
  const bool abandoned =
      owner == nullptr && packet.journey.built < sending_queue(packet).healthy_since;
  if (owner != nullptr || abandoned) in_flight_bytes_ += packet.payload_bytes;
  if (owner == nullptr) return;
  owner->delivered_bytes += packet.payload_bytes;
  if (!packet.journey.last) return;
  owner->advance(Stage::kWire, packet.journey.arrived, idle_.flight(packet));
  if (packet.is_request()) owner->record.responder = {where, packet.destination_qpn};
  // A read's data takes the same stages back, and needs no acknowledgement.
  if (packet.standard.opcode.is(formats::roce::Operation::kRead)) return;
  owner->advance(Stage::kRemoteWrite, at, idle_.remote_write(packet));
  owner->ack_service = packet.is_request() ? idle_.ack(packet) : Time{0};
}

void WqeTracker::acknowledged(PortId where, std::uint32_t qpn, std::uint32_t first_unacked_psn,
                              Time at) {
  Queue& queue = existing_queue(where, qpn);
  for (std::size_t i = queue.acknowledged; i < queue.open.size(); ++i) {
    Wqe& next = queue.open[i];
    if (next.record.packets == 0) continue;  // a NOP, or not yet on the wire
    if (!next.ack_service || !psn::before(next.last_psn, first_unacked_psn)) break;
    next.advance(Stage::kAck, at, *next.ack_service);
    queue.acknowledged = i + 1;
  }
}

void WqeTracker::retiring(PortId /*where*/, std::uint32_t /*qpn*/, Entries entries,
                          bool wants_cqe) {
  retirement_service_ = idle_.retirement(entries);
  wants_cqe_ = wants_cqe;
}

void WqeTracker::failed(PortId where, std::uint32_t qpn, std::uint32_t index) {
  Queue& queue = existing_queue(where, qpn);
  queue.healthy_since = kNever;
  if (queue.open.empty()) return queue.reach(index);
  if (queue.open.front().record.index == index) queue.close_first();
}

void WqeTracker::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  Queue& queue = existing_queue(where, qpn);
  if (queue.open.empty() || queue.open.front().record.index != index) return;
  Wqe done = queue.close_first();
  done.advance(Stage::kCqe, at, retirement_service_);
  done.record.signalled = wants_cqe_;
  if (!wants_cqe_) return finish(done);
  queue.awaiting_cqe.push(done);
}

void WqeTracker::completed(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  Fifo<Wqe>& awaiting = existing_queue(where, qpn).awaiting_cqe;
  if (awaiting.empty() || awaiting.front().record.index != index) return;
  Wqe done = awaiting.pop();
  done.advance(Stage::kCqe, at + idle_.pcie(), idle_.cqe());
  finish(done);
}

void WqeTracker::closed(PortId where, std::uint32_t qpn) { queues_.erase(qp_key(where, qpn)); }

void WqeTracker::finish(const Wqe& done) {
  --unfinished_;
  in_flight_bytes_ -= done.delivered_bytes;
  // A peer outside the model may keep a message, or pass it on as frames of its own.
  if (done.reliable)
    completed_bytes_ += has_outside_peer_ ? done.delivered_bytes : done.record.bytes;
  for (WqeSink* sink : sinks_) sink->take(done.record);
}

}  // namespace hblsim
