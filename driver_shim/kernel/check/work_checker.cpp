#include "driver_shim/kernel/check/work_checker.h"

#include <algorithm>
#include <bit>

#include "driver_shim/kernel/hbl/peers.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;
namespace swqe = formats::swqe;
namespace rwqe = formats::rwqe;
using formats::get;
using Raw = Probe::Raw;

Raw entry_in(const WqRing& ring, const QueueFacts& queue, std::uint32_t index, std::size_t bytes) {
  return ring.bytes.subspan(queue.ring.slot(index) * bytes, bytes);
}

// The peer of a write rendezvous fills in the bytes from 16 on.
bool same_send_entry(const ChipRules& rules, const QueueFacts& queue, Raw posted, Raw now) {
  const auto same = [&](std::size_t from, std::size_t to) {
    return std::ranges::equal(posted.subspan(from, to - from), now.subspan(from, to - from));
  };
  if (queue.wq_type != formats::wq_type::kRendezvous) return same(0, now.size());
  return same(0, swqe::kInlineOffset) &&
         same(swqe::kInlineOffset + rules.write_rendezvous_bytes(queue.wide_entries), now.size());
}

// Of a strided source, only the first run.
AddressRange buffer_of(const SendWork& work) {
  const std::uint64_t bytes = get(work.raw, swqe::kSize);
  if (work.verb == Verb::kReadRendezvous) return {get(work.raw, swqe::kRemoteAddress), bytes};
  if (work.verb != Verb::kWrite || work.inline_offset) return {};
  return {work.local_address, work.local_stride ? work.local_stride->run_bytes : bytes};
}

}  // namespace

void WorkChecker::add_card(GaudiDriver& driver) {
  cards_.push_back({&driver});
  driver.compute().before_unmap = [this, card = driver.board().site.card](Call& call,
                                                                          AddressRange range) {
    check_unmap(call, card, range);
  };
}

Port* WorkChecker::port_at(PortId where) const {
  const Context* context = cards_[where.card].driver->context();
  return context != nullptr ? context->find_port(where.port + 1) : nullptr;
}

HardwareQp* WorkChecker::checked_qp(PortId where, std::uint32_t qpn) const {
  const Port* port = port_at(where);
  if (port == nullptr) return nullptr;
  const auto found = port->qps().find(qpn);
  if (found == port->qps().end()) return nullptr;
  HardwareQp& qp = *found->second;
  const bool working = qp.owner() != nullptr && qp.owner()->state() == QpState::kRts;
  return working && !qp.posted.stopped ? &qp : nullptr;
}

QueueFacts WorkChecker::facts_of(const HardwareQp& qp) const {
  return {
      .ring = rules_.ring(qp.requester()->entries),
      .wq_type = static_cast<std::uint8_t>(qp.wq_type()),
      .log_peer_ring = static_cast<std::uint8_t>(std::countr_zero(qp.requester()->peer_entries)),
      .wide_entries = qp.wide()};
}

void WorkChecker::warn(HardwareQp& qp, const Origin& doorbell, std::string_view kind,
                       const std::string& mistake) {
  machine_.log.warn(kind, fmt::format("{}: {}; doorbell by {}", qp.owner()->name(), mistake,
                                      doorbell.describe()));
  qp.posted.stopped = true;
}

void WorkChecker::store(const Origin& origin, unsigned card, std::uint64_t address, Raw data) {
  const auto target = regs::user_register(address);
  if (!target) return;
  const regs::UserSlot slot = target->slot;
  const auto end = static_cast<unsigned>(slot.within + data.size());
  if (slot.kind == regs::UserSlot::Kind::kNothing || end > 8) return;
  const PortId where{card, target->port};
  const Port* port = port_at(where);
  if (port == nullptr) return;

  const bool fifo = slot.kind == regs::UserSlot::Kind::kDoorbell;
  formats::Bytes<8>& words =
      (fifo ? cards_[card].fifo_slots : cards_[card].cq_slots)[where.port][slot.number];
  std::ranges::copy(data, words.begin() + slot.within);
  if (fifo) {
    if (end == 8 && port->doorbell_fifos[slot.number]) check_doorbell(origin, where, words);
  } else if (const auto report = rules_.cq_consumed(slot.number, get<std::uint32_t>(words, {0, 32}),
                                                    get<std::uint32_t>(words, {32, 32}), end)) {
    check_consumer_index(origin, where, *report);
  }
}

void WorkChecker::check_doorbell(const Origin& origin, PortId where, Raw doorbell) {
  HardwareQp* const qp = checked_qp(where, get<std::uint32_t>(doorbell, formats::doorbell::kQpn));
  if (qp == nullptr) return;
  // A QP that never resends is how a program probes a cable, so silence is an answer there.
  if (!std::exchange(qp->posted.started, true) && qp->requester()->timeout != 0) {
    check_first_send(origin, *cards_[where.card].driver->context(), *qp->owner());
  }
  const QueueFacts queue = facts_of(*qp);
  const auto pi = get<std::uint32_t>(doorbell, formats::doorbell::kPi);
  const std::size_t send_bytes = queue.send_entry_bytes();
  // The NIC itself reports a bad index; and the host cannot see rings in device memory.
  if (pi >= queue.ring.modulus || qp->send_ring.bytes.size() < queue.ring.entries * send_bytes ||
      queue.ring.entries == 0) {
    return;
  }

  PostedWork& posted = qp->posted;
  const std::size_t outstanding = posted.entries.size() + queue.ring.distance(posted.pi, pi);
  if (outstanding > queue.ring.capacity) {
    return warn(
        *qp, origin, "ring overfilled",
        fmt::format("producer index {} makes {} entries outstanding, and the ring takes {}; "
                    "entries were overwritten before their completion",
                    pi, outstanding, queue.ring.capacity));
  }
  for (; posted.pi != pi; posted.pi = queue.ring.next(posted.pi)) {
    const std::uint32_t index = posted.pi;
    const Raw send = entry_in(qp->send_ring, queue, index, send_bytes);
    const Raw receive = entry_in(qp->receive_ring, queue, index, rwqe::kBytes);
    const SendWork work = rules_.decode_send(send, queue, index);
    const bool good = work.error == QpError::kNone;
    const auto completed_bytes = get<std::uint32_t>(receive, rwqe::kSize);
    if (good && work.verb != Verb::kNop && work.verb != Verb::kFetchAdd &&
        work.wire_bytes != completed_bytes) {
      return warn(*qp, origin, "WQE sizes disagree",
                  fmt::format("send WQE {} puts {} bytes on the wire, but its receive WQE says {}, "
                              "so completions may come early, late or never",
                              index, work.wire_bytes, completed_bytes));
    }
    PostedWork::Entry& entry =
        posted.entries.push({index, {}, {}, good ? buffer_of(work) : AddressRange{}, origin});
    std::ranges::copy(send, entry.send.begin());
    std::ranges::copy(receive, entry.receive.begin());
  }
}

void WorkChecker::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time /*at*/) {
  HardwareQp* const qp = checked_qp(where, qpn);
  if (qp == nullptr) return;
  const QueueFacts queue = facts_of(*qp);
  const auto& entries = qp->posted.entries;
  const std::size_t place = entries.empty() ? 0 : queue.ring.distance(entries.front().index, index);
  // A monitor or the patcher has moved the producer index, so the program's stores do not tell.
  qp->posted.stopped = place >= entries.size();
  if (qp->posted.stopped) return;
  const PostedWork::Entry& entry = entries[place];
  if (!same_send_entry(rules_, queue, entry.send, swqe)) {
    warn(*qp, entry.doorbell, "WQE changed",
         fmt::format("send WQE {} was changed after its doorbell, and the NIC has read the change",
                     index));
  }
}

void WorkChecker::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time /*at*/) {
  HardwareQp* const qp = checked_qp(where, qpn);
  if (qp == nullptr || qp->posted.entries.empty()) return;
  const QueueFacts queue = facts_of(*qp);
  const PostedWork::Entry entry = qp->posted.entries.pop();
  const bool send_kept = same_send_entry(
      rules_, queue, entry.send, entry_in(qp->send_ring, queue, index, queue.send_entry_bytes()));
  if (!send_kept ||
      !std::ranges::equal(entry.receive, entry_in(qp->receive_ring, queue, index, rwqe::kBytes))) {
    warn(*qp, entry.doorbell, "WQE overwritten",
         fmt::format("{} WQE {} was overwritten before its completion, while the NIC could still "
                     "read it",
                     send_kept ? "receive" : "send", index));
  }
}

void WorkChecker::cqe(PortId where, unsigned cq, Raw /*entry*/, Time /*at*/) {
  const Port* port = port_at(where);
  if (const auto ring = port != nullptr ? port->live_cq(cq) : nullptr) ++ring->produced;
}

void WorkChecker::check_consumer_index(const Origin& origin, PortId where, CqConsumed report) {
  const auto cq = port_at(where)->live_cq(report.cq);
  if (!cq || static_cast<std::int32_t>(report.ci - cq->produced) <= 0) return;
  if (std::exchange(cq->warned, true)) return;
  machine_.log.warn(
      "CQ index",
      fmt::format("{} CQ {}: consumer index {} is past the producer's {}, so "
                  "the NIC may overwrite unread entries; stored by {}",
                  to_string(where), report.cq, report.ci, cq->produced, origin.describe()));
}

void WorkChecker::check_unmap(Call& call, unsigned card, AddressRange range) {
  for (unsigned index = 0; index < regs::kPorts; ++index) {
    const Port* port = port_at({card, index});
    if (port == nullptr) continue;
    for (const auto& numbered : port->qps()) {
      HardwareQp* const qp = checked_qp({card, index}, numbered.first);
      for (std::size_t i = 0; qp != nullptr && i < qp->posted.entries.size(); ++i) {
        const PostedWork::Entry& entry = qp->posted.entries[i];
        const AddressRange& buffer = entry.buffer;
        if (buffer.bytes == 0 || !(range.contains(buffer.base) || buffer.contains(range.base))) {
          continue;
        }
        return call.warn("unmapped in flight",
                         "the memory is unmapped under WQE {} of {}, which is still in flight; "
                         "doorbell by {}",
                         entry.index, qp->owner()->name(), entry.doorbell.describe());
      }
    }
  }
}

}  // namespace hblsim::kernel
