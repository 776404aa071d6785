#include "sim/next/sender.h"

#include <algorithm>
#include <utility>

#include "sim/core/psn.h"
#include "sim/next/work.h"

namespace hblsim::next {
namespace {

constexpr Time kTimeoutUnit = std::chrono::nanoseconds(4096);

}  // namespace

Sender::Sender(QpTable& qps, Requester& requester, nic::TxBuffer& buffer)
    : qps_(qps),
      requester_(requester),
      buffer_(buffer),
      scheduler_(qps.port,
                 [this](std::uint32_t qpn, Time at) {
                   qps_.visit(qpn, at,
                              [this, qpn](Qp& qp, Time when) { begin_turn(qp, qpn, when); });
                 }),
      fetched_([this](const TurnPtr& turn) {
        tx_gate.send(
            [this, turn](Time) {
              turns_.push(turn);
              issue();
            },
            now());
      }),
      resume_([this] { issue(); }) {
  qps.port.meter("tx_builder", builder_);
}

void Sender::begin_turn(Qp& qp, std::uint32_t qpn, Time at) {
  if (qp.state == QpState::kReset || !Requester::has_work(qp, qps_.live(qpn)))
    return end_turn(qp, qpn, at);

  const CardParams& params = qps_.port.params;
  const std::uint32_t slot = qp.execution_index % qp.send_entries;
  const std::uint32_t count = std::min({index_distance(qp.execution_index, qp.pi),
                                        params.wqe_fetch.prefetch_entries, qp.send_entries - slot});
  const auto turn = std::make_shared<Turn>(
      Turn{qpn, qps_.live(qpn).epoch, qp.execution_index, std::vector<hw::SendWqe>(count)});
  const std::uint64_t address = qp.send_address + slot * sizeof(hw::SendWqe);
  const Time checking = params.cycles(count * params.wqe_fetch.entry_cycles);
  fetch_gate.send(
      [this, turn, address, checking](Time when) {
        const std::span into(reinterpret_cast<std::uint8_t*>(turn->entries.data()),
                             turn->entries.size() * sizeof(hw::SendWqe));
        qps_.port.card.bus.read(address, into, when, [this, turn, checking](Time arrival) {
          fetched_.push_in_order(turn, arrival + checking);
        });
      },
      at);
}

void Sender::end_turn(Qp& qp, std::uint32_t qpn, Time at) {
  qp.in_work = false;
  requester_.wake(qp, qpn, at);
  scheduler_.end_turn();
}

void Sender::issue() {
  if (visiting_ || turns_.empty() || !buffer_.has_room()) return;
  if (builder_.free_at() > now() + buffer_.run_ahead())
    return resume_.schedule_by(builder_.free_at());
  visiting_ = true;
  const std::uint32_t qpn = turns_.front()->qpn;
  qps_.visit(qpn, std::max(now(), builder_.free_at()), [this, qpn](Qp& qp, Time at) {
    at = builder_.use(at, qps_.port.params.cycles(qps_.port.params.tx.packet_cycles));
    Turn& turn = *turns_.front();
    if (turn_goes_on(qp, turn)) step(qp, turn, at);
    if (!turn_goes_on(qp, turn)) {
      turns_.pop();
      end_turn(qp, qpn, at);
    }
    visiting_ = false;
    issue();
  });
}

bool Sender::turn_goes_on(const Qp& qp, const Turn& turn) {
  const Live* live = qps_.live_in(turn.qpn, turn.epoch);
  return live != nullptr && turn.next < turn.entries.size() && turn.packets < kBurstPackets &&
         turn.index == qp.execution_index && Requester::has_work(qp, *live);
}

void Sender::step(Qp& qp, Turn& turn, Time at) {
  auto& flights = qps_.live(turn.qpn).flights;
  const std::uint32_t position = index_distance(qp.ci, qp.execution_index);
  if (qp.flushes_sends()) {
    const hw::SendWqe& entry = turn.entries[turn.next++];
    requester_.complete(qp, turn.qpn,
                        {entry.wr_id, entry.opcode, entry.flags, hw::Status::kFlushed}, at);
    turn.index = qp.execution_index = qp.ci;
    return;
  }
  if (position == flights.size() && !begin_entry(qp, turn, at)) return;
  qp.held = flights[position].status != hw::Status::kSuccess;
  if (!qp.held) send_packet(qp, turn, flights[position], at);
}

// False if the entry must wait, or has failed.
bool Sender::begin_entry(Qp& qp, const Turn& turn, Time& at) {
  const hw::SendWqe& entry = turn.entries[turn.next];
  Flight begun = flight_of(qp, entry);
  qp.held = (entry.flags & hw::send_flag::kFence) != 0
                ? qp.reads_and_atomics != 0
                : begun.wants_answer() && qp.reads_and_atomics >= qp.max_reads_and_atomics;
  if (qp.held) return false;
  qps_.port.card.probes.tell(&Probe::wqe, qps_.port.id, turn.qpn, turn.index,
                             Probe::Raw(formats::bytes_of(entry)), at);

  // The NIC reads a rendezvous into a buffer of the receive queue's domain.
  const ReceiveQueue* queue = qps_.tables.receive_queues.find(qp.receive_queue);
  if (queue != nullptr && queue->setup.max_tags != 0) {
    begun.buffers.asid = static_cast<std::uint32_t>(queue->setup.asid);
  }
  Objection objection = check(qp, entry, begun, qps_.port.params.next.capabilities());
  const std::uint64_t rights = begun.wants_answer() ? hw::regs::access::kLocalWrite : 0;
  if (objection.status == hw::Status::kSuccess &&
      !qps_.each_piece(begun.buffers, 0, begun.bytes, rights, at, {})) {
    objection = {
        hw::Status::kLocalProtection,
        "an lkey does not cover its buffer in this QP's protection domain, with the rights needed"};
  }

  Flight& flight = qps_.live(turn.qpn).flights.emplace_back(begun);
  if (flight.wants_answer()) ++qp.reads_and_atomics;
  if (objection.status == hw::Status::kSuccess) return true;
  qp.held = true;
  requester_.fail(qp, turn.qpn, flight, objection.status, objection.why, at);
  return false;
}

void Sender::send_packet(Qp& qp, Turn& turn, Flight& flight, Time at) {
  const hw::SendWqe& entry = turn.entries[turn.next];
  const bool datagram = qp.type == QpType::kUd;
  PacketPtr owner = make_packet();
  Packet& packet = *owner;
  qps_.port.address(packet, qp.route(), turn.qpn);
  const std::uint32_t offset = describe_packet(packet, qp, entry, flight);

  std::vector<std::pair<VirtualAddress, std::span<std::uint8_t>>> reads;
  // The entry may have been read again, and changed, since its length was checked.
  if ((flight.flags & hw::send_flag::kInline) != 0) {
    std::copy_n(entry.inline_data.begin() + offset, packet.payload_bytes, packet.buffer.begin());
  } else if (!qps_.each_piece(flight.buffers, offset, packet.payload_bytes, 0, at,
                              [&](VirtualAddress where, std::uint32_t done, std::uint32_t bytes) {
                                reads.emplace_back(where, packet.payload().subspan(done, bytes));
                              })) {
    qp.held = true;
    return requester_.fail(qp, turn.qpn, flight, hw::Status::kLocalProtection,
                           "its region was deregistered", at);
  }

  const bool resent = qp.next_psn != qp.first_unsent_psn;
  const bool last = packet.standard.opcode.last;
  qp.next_psn = last ? psn::add(flight.first_psn, flight.psns) : psn::add(qp.next_psn, 1);
  if (!resent) qp.first_unsent_psn = qp.next_psn;
  if (++turn.packets == kBurstPackets && scheduler_.uncontended()) turn.packets = 0;
  if (last) {
    ++turn.next;
    turn.index = qp.execution_index = index_after(qp.execution_index);
  }
  // Counted from the start, because programs choose their PSNs at random.
  const bool ack_due = psn::distance(qp.start_psn, qp.next_psn) % kAckIntervalPackets == 0;
  packet.ack_request = !datagram && (last || ack_due || !turn_goes_on(qp, turn));
  requester_.timer().set_period(turn.qpn, datagram || qp.timeout == 0
                                              ? kNever
                                              : kTimeoutUnit * (std::int64_t{1} << qp.timeout));

  const nic::TxBuffer::SliceId slice = buffer_.open(std::move(owner), resent, at);
  for (const auto& [where, into] : reads) {
    // A datagram is complete once its buffer has been read.
    buffer_.read(slice, where, into, at, datagram ? qps_.commits.track() : Done{});
  }
  buffer_.close(slice, at);
  if (!datagram) return;
  qp.oldest_unacked_psn = qp.next_psn;
  requester_.retire(qp, turn.qpn, at);
}

}  // namespace hblsim::next
