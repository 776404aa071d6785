#include "sim/next/requester.h"

#include "sim/core/psn.h"

namespace hblsim::next {
namespace {

using hw::Status;
using roce::Operation;

constexpr std::uint8_t kEndlessRnrRetries = 7;
// Leaves room in half the PSN ring for the longest read, which takes all its PSNs at once.
constexpr std::uint32_t kMaxOutstandingPsns = psn::kHalf - hw::kMaxMessageBytes / 256 - 1;

bool awaits_ack(const Qp& qp) { return qp.next_psn != qp.oldest_unacked_psn; }

hw::Completed completed(hw::Opcode opcode) {
  switch (opcode) {
    case hw::Opcode::kWrite:
    case hw::Opcode::kWriteImmediate:
      return hw::Completed::kWrite;
    case hw::Opcode::kRead:
      return hw::Completed::kRead;
    case hw::Opcode::kCompareSwap:
      return hw::Completed::kCompareSwap;
    case hw::Opcode::kFetchAdd:
      return hw::Completed::kFetchAdd;
    default:
      return hw::Completed::kSend;
  }
}

}  // namespace

Requester::Requester(QpTable& qps)
    : qps_(qps),
      timer_(qps.port.params,
             [this](std::uint32_t qpn) {
               qps_.visit(qpn, now(), [this, qpn](Qp& qp, Time at) {
                 if (!qp.sends() || !awaits_ack(qp)) return;
                 ++qps_.port.counters.timeouts;
                 retry(qp, qpn, "no acknowledgement came, and retry_cnt is used up", at);
               });
             }),
      rnr_timers_([this](Sleeper sleeper) {
        qps_.revisit(sleeper.qpn, sleeper.epoch, now(), [this, qpn = sleeper.qpn](Qp& qp, Time at) {
          qp.awaits_rnr_timer = false;
          wake(qp, qpn, at);
        });
      }) {}

bool Requester::has_work(const Qp& qp, const Live& live) {
  if (qp.execution_index == qp.pi) return false;
  if (qp.flushes_sends()) return true;
  const bool begun = index_distance(qp.ci, qp.execution_index) < live.flights.size();
  return (qp.state == QpState::kRts || (qp.state == QpState::kSqDrain && begun)) && !qp.held &&
         !qp.awaits_rnr_timer &&
         psn::distance(qp.oldest_unacked_psn, qp.next_psn) < kMaxOutstandingPsns;
}

void Requester::wake(Qp& qp, std::uint32_t qpn, Time at) {
  if (qp.in_work || qp.state == QpState::kReset || !has_work(qp, qps_.live(qpn))) return;
  qp.in_work = true;
  qps_.port.seams.scheduler.send({qpn, 1}, at);
}

void Requester::take_reply(Qp& qp, Packet& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  const bool plain_ack =
      packet.standard.opcode.is(Operation::kAck) && packet.syndrome <= roce::kAckNoCredits;
  const bool outstanding = psn::distance(qp.oldest_unacked_psn, packet.psn) <
                           psn::distance(qp.oldest_unacked_psn, qp.first_unsent_psn);
  if (!qp.sends() || !outstanding) {
    ++qps_.port.counters.stale_acks;
    return;
  }
  // Any reply acknowledges what came before its own PSN.
  if (acknowledge(qp, qpn, plain_ack ? psn::add(packet.psn, 1) : packet.psn, at) && !plain_ack) {
    if (packet.standard.opcode.is(Operation::kAck)) {
      take_nak(qp, packet, at);
    } else {
      take_answer(qp, packet, at);
    }
  }
  wake(qp, qpn, at);
}

// False if it stops short, at a read or an atomic whose answer was lost, or the QP fails.
bool Requester::acknowledge(Qp& qp, std::uint32_t qpn, std::uint32_t first_unacked, Time at) {
  std::uint32_t reached = first_unacked;
  if (qp.reads_and_atomics != 0) {
    const auto& flights = qps_.live(qpn).flights;
    const auto first = std::ranges::find_if(flights, &Flight::wants_answer);
    const std::uint32_t barrier =
        first == flights.begin() ? qp.oldest_unacked_psn : first->first_psn;
    if (psn::before(barrier, reached)) reached = barrier;
  }
  if (reached != qp.oldest_unacked_psn) advance(qp, qpn, reached, at);
  if (!qp.sends()) return false;
  if (reached != first_unacked && !std::exchange(qp.resending_reads, true)) roll_back(qp, qpn);
  return reached == first_unacked;
}

void Requester::advance(Qp& qp, std::uint32_t qpn, std::uint32_t first_unacked, Time at) {
  const bool overtakes = psn::before(qp.next_psn, first_unacked);
  qp.oldest_unacked_psn = first_unacked;
  qp.retries = qp.rnr_retries = 0;
  qp.resending_reads = false;
  retire(qp, qpn, at);
  if (overtakes && qp.sends()) roll_back(qp, qpn);
  timer_.stop(qpn);
  if (awaits_ack(qp)) timer_.start(qpn);
}

void Requester::take_answer(Qp& qp, Packet& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  Flight& flight = qps_.live(qpn).flights.front();
  const bool atomic = packet.standard.opcode.is(Operation::kAtomicAck);
  const std::uint32_t offset = psn::distance(flight.first_psn, packet.psn) * qp.mtu_bytes;
  const bool fits = atomic
                        ? flight.opcode > hw::Opcode::kRead
                        : flight.opcode == hw::Opcode::kRead &&
                              packet.payload_bytes == std::min(flight.bytes - offset, qp.mtu_bytes);
  if (!fits) {
    return fail(qp, qpn, flight, Status::kBadResponse,
                "the answer does not fit the request; do both ends have the same path_mtu?", at);
  }
  const std::span<std::uint8_t> old_value(
      reinterpret_cast<std::uint8_t*>(&packet.standard.atomic_value), 8);
  if (!qps_.scatter(flight.buffers, offset, atomic ? old_value : packet.payload(), at)) {
    return fail(qp, qpn, flight, Status::kLocalProtection, "its region was deregistered", at);
  }
  advance(qp, qpn, psn::add(packet.psn, 1), at);
}

void Requester::take_nak(Qp& qp, const PacketHeader& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  Live& live = qps_.live(qpn);
  Flight& flight = live.flights.front();
  switch (packet.syndrome) {
    case roce::kSequenceNak:
      if (awaits_ack(qp))
        retry(qp, qpn, "packets are lost again and again, and retry_cnt is used up", at);
      return;
    case roce::kInvalidRequestNak:
      return fail(qp, qpn, flight, Status::kRemoteInvalidRequest, "the peer found it invalid", at);
    case roce::kAccessNak:
      return fail(qp, qpn, flight, Status::kRemoteAccess, "the peer refused its rkey", at);
    case roce::kOperationNak:
      return fail(qp, qpn, flight, Status::kRemoteOperation, "the peer could not carry it out", at);
    default:
      break;
  }
  if (qp.awaits_rnr_timer) return;
  if (qp.rnr_retry != kEndlessRnrRetries && qp.rnr_retries++ == qp.rnr_retry) {
    return fail(qp, qpn, flight, Status::kRnrRetriesExceeded,
                "the peer has no receive buffer, and rnr_retry is used up", at);
  }
  roll_back(qp, qpn);
  qp.retries = 0;
  qp.awaits_rnr_timer = true;
  rnr_timers_.push({qpn, live.epoch},
                   at + std::chrono::microseconds(roce::rnr_delay_us(packet.syndrome % 32)));
}

void Requester::retry(Qp& qp, std::uint32_t qpn, std::string_view why, Time at) {
  if (qp.retries++ == qp.retry_count) {
    return fail(qp, qpn, qps_.live(qpn).flights.front(), Status::kRetriesExceeded, why, at);
  }
  roll_back(qp, qpn);
  wake(qp, qpn, at);
}

void Requester::roll_back(Qp& qp, std::uint32_t qpn) {
  qp.next_psn = qp.oldest_unacked_psn;
  qp.execution_index = qp.ci;
  qp.held = false;
  timer_.stop(qpn);
}

void Requester::fail(Qp& qp, std::uint32_t qpn, Flight& flight, Status status, std::string_view why,
                     Time at) {
  qps_.explain(qpn, fmt::format("work request {:#x} fails: {}", flight.wr_id, why));
  flight.status = status;
  retire(qp, qpn, at);
}

void Requester::retire(Qp& qp, std::uint32_t qpn, Time at) {
  auto& flights = qps_.live(qpn).flights;
  while (!flights.empty()) {
    const Flight& flight = flights.front();
    const bool failed = flight.status != Status::kSuccess;
    if (!failed && psn::distance(flight.first_psn, qp.oldest_unacked_psn) < flight.psns) break;
    complete(qp, qpn, flight, at);
    if (flight.wants_answer()) --qp.reads_and_atomics;
    flights.pop_front();
    qp.held = false;
    if (failed && qp.type != QpType::kUd) return qps_.enter_error(qp, qpn, at);
    if (failed) {
      qp.state = QpState::kSqError;
      return flush(qp, qpn, at);
    }
  }
  if (flights.empty() && std::exchange(qp.draining, false)) {
    qps_.raise(formats::eqe::Type::kSendQueueDrained, qpn, 0, at);
  }
}

void Requester::complete(Qp& qp, std::uint32_t qpn, const Flight& flight, Time at) {
  const std::uint32_t index = std::exchange(qp.ci, index_after(qp.ci));
  ++qps_.port.counters.wqes;
  qps_.port.card.probes.tell(&Probe::retired, qps_.port.id, qpn, index, at);

  hw::Cqe cqe{.wr_id = flight.wr_id,
              .status = flight.status,
              .opcode = completed(flight.opcode),
              .source = hw::Source::kSendRing,
              .index = index,
              .bytes = flight.bytes};
  std::uint32_t cq = qp.send_cq;
  const ReceiveQueue* tagged = qps_.tables.receive_queues.find(qp.receive_queue);
  if (tagged != nullptr && tagged->setup.max_tags != 0) {
    if ((flight.flags & hw::send_flag::kRendezvousRead) == 0) return;
    cqe.opcode = hw::Completed::kTagReceive;
    cqe.flags = flight.status == Status::kSuccess ? hw::cqe_flag::kDataValid : 0;
    cqe.source = hw::Source::kNothing;
    cqe.receive_queue = qp.receive_queue;
    cq = static_cast<std::uint32_t>(tagged->setup.cq);
  } else if (flight.status == Status::kSuccess && !qp.signal_all &&
             (flight.flags & hw::send_flag::kSignaled) == 0) {
    return;
  }
  qps_.complete(qpn, cq, cqe, at);
}

void Requester::flush(Qp& qp, std::uint32_t qpn, Time at) {
  for (Flight& flight : std::exchange(qps_.live(qpn).flights, {})) {
    flight.status = Status::kFlushed;
    complete(qp, qpn, flight, at);
  }
  qp.oldest_unacked_psn = qp.first_unsent_psn;
  qp.reads_and_atomics = 0;
  qp.draining = false;
  roll_back(qp, qpn);
  wake(qp, qpn, at);
}

}  // namespace hblsim::next
