#include "analysis/wqe_tracker.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"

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

WqeTracker::WqeTracker(const CardParams& card, const FabricParams& fabric, Probes& probes)
    : idle_(card, fabric) {
  probes.add(*this);
  probes.follow_paths(*this);
}

WqeTracker::Queue& WqeTracker::queue_of(PortId where, std::uint32_t qpn) {
  return queues_[qp_key(where, qpn)];
}

WqeTracker::Wqe* WqeTracker::sender_of(const Packet& packet) {
  if (!packet.is_request()) return nullptr;
  const PacketTrace& journey = packet.journey;
  Wqe* const found = queue_of(journey.sender, packet.source_qpn).find(journey.wqe_index);
  // A late duplicate may belong to an earlier WQE of the same index.
  return found != nullptr && found->begun <= journey.built ? found : nullptr;
}

void WqeTracker::rung(PortId where, std::uint32_t qpn, std::uint32_t pi, Time arrived,
                      Time dequeued, Time at) {
  Fifo<Doorbell>& doorbells = queue_of(where, qpn).doorbells;
  if (doorbells.empty() || doorbells.back().pi != pi) doorbells.push({pi, arrived, dequeued, at});
}

void WqeTracker::fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time at) {
  queue_of(where, qpn).fetch = {entries, asked, at};
}

void WqeTracker::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw /*swqe*/, Time at) {
  Queue& queue = queue_of(where, qpn);
  if (queue.find(index) != nullptr) return;
  while (!queue.doorbells.empty() && queue.doorbells.front().pi == index) queue.doorbells.pop();

  ++unfinished_;
  Wqe& fresh = queue.open.push({.record = {where, qpn, index}, .begun = at});
  if (queue.doorbells.empty()) {
    // A read endpoint's entries come from its peer, with no doorbell.
    fresh.record.start = fresh.record.end = queue.fetch.asked;
  } else {
    const Doorbell& doorbell = queue.doorbells.front();
    fresh.record.start = fresh.record.end = doorbell.arrived - idle_.pcie();
    fresh.advance(Stage::kDoorbell, doorbell.dequeued + idle_.fifo(), idle_.pcie() + idle_.fifo());
    fresh.advance(Stage::kContext, doorbell.taken, idle_.context());
  }
  fresh.advance(Stage::kScheduling, queue.fetch.asked, idle_.pick());
  fresh.advance(Stage::kWqeFetch, queue.fetch.done, idle_.fetch(queue.fetch.entries));
  fresh.advance(Stage::kScheduling, at, idle_.build());
}

void WqeTracker::sent(PortId /*where*/, const Packet& packet, Time at) {
  Wqe* const owner = sender_of(packet);
  if (owner == nullptr) return;
  WqeRecord& record = owner->record;
  if (record.packets != 0 && !psn::before(owner->last_psn, packet.psn)) {
    ++record.resent_packets;
    owner->recovering = true;
    return;
  }
  const PacketTrace& journey = packet.journey;
  if (std::exchange(owner->recovering, false)) owner->advance(Stage::kWire, journey.built, {});
  owner->advance(Stage::kScheduling, journey.built, idle_.build());
  owner->advance(Stage::kTranslation, journey.read.translated,
                 idle_.translation(journey.read.lookups));
  owner->advance(Stage::kPayloadRead, journey.ready, idle_.payload_read(packet));
  owner->advance(Stage::kWire, at - idle_.mac(), idle_.serialisation(packet));
  owner->last_psn = packet.psn;
  record.operation = operation_of(packet);
  record.bytes = packet.message_bytes;
  ++record.packets;
}

void WqeTracker::executed(PortId where, const Packet& packet, Time at) {
  Wqe* const owner = packet.journey.last ? sender_of(packet) : nullptr;
  if (owner == nullptr) return;
  owner->advance(Stage::kWire, packet.journey.arrived, idle_.flight(packet));
  owner->advance(Stage::kRemoteWrite, at, idle_.remote_write(packet));
  owner->record.responder = {where, packet.destination_qpn};
  owner->ack_service = idle_.ack(packet);
}

void WqeTracker::acknowledged(PortId where, std::uint32_t qpn, std::uint32_t first_unacked_psn,
                              Time at) {
  Queue& queue = queue_of(where, qpn);
  for (std::size_t i = queue.acknowledged; i < queue.open.size(); ++i) {
    Wqe& next = queue.open[i];
    if (next.record.packets == 0) continue;  // a NOP, or not yet on the wire
    if (!next.record.responder || !psn::before(next.last_psn, first_unacked_psn)) break;
    next.advance(Stage::kAck, at, next.ack_service);
    queue.acknowledged = i + 1;
  }
}

void WqeTracker::retiring(PortId /*where*/, std::uint32_t /*qpn*/, Entries entries,
                          bool wants_cqe) {
  retirement_service_ = idle_.retirement(entries);
  wants_cqe_ = wants_cqe;
}

void WqeTracker::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  Queue& queue = queue_of(where, qpn);
  if (queue.open.empty() || queue.open.front().record.index != index) return;
  Wqe done = queue.open.pop();
  if (queue.acknowledged != 0) --queue.acknowledged;
  done.advance(Stage::kCqe, at, retirement_service_);
  done.record.signalled = wants_cqe_;
  if (!wants_cqe_) return finish(done);
  queue.awaiting_cqe.push(done);
}

void WqeTracker::completed(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  Fifo<Wqe>& awaiting = queue_of(where, qpn).awaiting_cqe;
  if (awaiting.empty() || awaiting.front().record.index != index) return;
  Wqe done = awaiting.pop();
  done.advance(Stage::kCqe, at + idle_.pcie(), idle_.cqe());
  finish(done);
}

void WqeTracker::closed(PortId where, std::uint32_t qpn) { queues_.erase(qp_key(where, qpn)); }

void WqeTracker::finish(const Wqe& done) {
  --unfinished_;
  for (WqeSink* sink : sinks_) sink->take(done.record);
}

}  // namespace hblsim
