#include "sim/next/requester.h"

#include "sim/core/psn.h"
#include "sim/next/work.h"

namespace hblsim::next {
namespace {

using hw::Status;
using roce::Operation;

constexpr std::uint8_t kEndlessRnrRetries = 7;

bool awaits_ack(const Qp& qp) { return qp.next_psn != qp.oldest_unacked_psn; }

}  // namespace

Requester::Requester(QpTable& qps)
    : qps_(qps), timer_(qps.port.params, [this](std::uint32_t qpn) {
        qps_.visit(qpn, now(), [this, qpn](Qp& qp, Time at) {
          if (!qp.sends() || !awaits_ack(qp)) return;
          ++qps_.port.counters.timeouts;
          retry(qp, qpn, "no acknowledgement came, and retry_cnt is used up", at);
        });
      }) {}

void Requester::take_reply(Qp& qp, Packet& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  const bool plain_ack =
      packet.standard.opcode.is(Operation::kAck) && packet.syndrome <= roce::kAckNoCredits;
  const bool expected = psn::distance(qp.oldest_unacked_psn, packet.psn) <
                        psn::distance(qp.oldest_unacked_psn, qp.first_unsent_psn);
  if (!qp.sends() || !expected) {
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
  qps_.wake(qp, qpn, at);
}

// False if it stops short, at a read or an atomic whose answer was lost, or the QP fails.
bool Requester::acknowledge(Qp& qp, std::uint32_t qpn, std::uint32_t first_unacked, Time at) {
  std::uint32_t reached = first_unacked;
  if (qp.reads_and_atomics != 0) {
    const auto& outstanding = qps_.progress(qpn).outstanding;
    const auto first = std::ranges::find_if(outstanding, &SendRequest::wants_answer);
    const std::uint32_t barrier =
        first == outstanding.begin() ? qp.oldest_unacked_psn : first->first_psn;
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
  qps_.tell_in_order<&PathProbe::acknowledged>(at, qpn, first_unacked);
  retire(qp, qpn, at);
  if (overtakes && qp.sends()) roll_back(qp, qpn);
  timer_.stop(qpn);
  if (awaits_ack(qp)) timer_.start(qpn);
}

void Requester::take_answer(Qp& qp, Packet& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  SendRequest& request = qps_.progress(qpn).outstanding.front();
  const bool atomic = packet.standard.opcode.is(Operation::kAtomicAck);
  const std::uint32_t offset = psn::distance(request.first_psn, packet.psn) * qp.mtu_bytes;
  const bool fits =
      atomic ? is_atomic(request.opcode)
             : request.opcode == hw::Opcode::kRead &&
                   packet.payload_bytes == std::min(request.bytes - offset, qp.mtu_bytes);
  if (!fits) {
    return fail(qp, qpn, request, Status::kBadResponse,
                "the answer does not fit the request; do both ends have the same path_mtu?", at);
  }
  const std::span<std::uint8_t> old_value(
      reinterpret_cast<std::uint8_t*>(&packet.standard.atomic_value), 8);
  if (!qps_.scatter(request.buffers, offset, atomic ? old_value : packet.payload(), at,
                    packet.journey.write)) {
    return fail(qp, qpn, request, Status::kLocalProtection, "its region was deregistered", at);
  }
  if (!atomic) qps_.tell_in_order<&PathProbe::executed>(at, std::cref(packet));
  advance(qp, qpn, psn::add(packet.psn, 1), at);
}

void Requester::take_nak(Qp& qp, const PacketHeader& packet, Time at) {
  const std::uint32_t qpn = packet.destination_qpn;
  SendRequest& request = qps_.progress(qpn).outstanding.front();
  switch (packet.syndrome) {
    case roce::kSequenceNak:
      if (awaits_ack(qp))
        retry(qp, qpn, "packets are lost again and again, and retry_cnt is used up", at);
      return;
    case roce::kInvalidRequestNak:
      return fail(qp, qpn, request, Status::kRemoteInvalidRequest, "the peer found it invalid", at);
    case roce::kAccessNak:
      return fail(qp, qpn, request, Status::kRemoteAccess, "the peer refused its rkey", at);
    case roce::kOperationNak:
      return fail(qp, qpn, request, Status::kRemoteOperation, "the peer could not carry it out",
                  at);
    default:
      break;
  }
  if (qp.awaits_rnr_timer) return;
  if (qp.rnr_retry != kEndlessRnrRetries && qp.rnr_retries++ == qp.rnr_retry) {
    return fail(qp, qpn, request, Status::kRnrRetriesExceeded,
                "the peer has no receive buffer, and rnr_retry is used up", at);
  }
  roll_back(qp, qpn);
  qp.retries = 0;
  qp.awaits_rnr_timer = true;
  const auto resume = [this, qpn, lifetime = qps_.lifetime(qpn)](Qp& later, Time when) {
    if (lifetime.expired()) return;
    later.awaits_rnr_timer = false;
    qps_.wake(later, qpn, when);
  };
  rnr_timers_.push([this, qpn, resume] { qps_.visit(qpn, now(), resume); },
                   at + std::chrono::microseconds(roce::rnr_delay_us(packet.syndrome % 32)));
}

void Requester::retry(Qp& qp, std::uint32_t qpn, std::string_view why, Time at) {
  if (qp.retries++ == qp.retry_count) {
    return fail(qp, qpn, qps_.progress(qpn).outstanding.front(), Status::kRetriesExceeded, why, at);
  }
  roll_back(qp, qpn);
  qps_.wake(qp, qpn, at);
}

void Requester::roll_back(Qp& qp, std::uint32_t qpn) {
  qp.next_psn = qp.oldest_unacked_psn;
  qp.execution_index = qp.ci;
  qp.held = false;
  timer_.stop(qpn);
}

void Requester::fail(Qp& qp, std::uint32_t qpn, SendRequest& request, Status status,
                     std::string_view why, Time at) {
  qps_.port.explain_error(qpn, fmt::format("work request {:#x} fails: {}", request.wr_id, why));
  request.status = status;
  retire(qp, qpn, at);
}

void Requester::retire(Qp& qp, std::uint32_t qpn, Time at) {
  auto& outstanding = qps_.progress(qpn).outstanding;
  while (!outstanding.empty()) {
    const SendRequest& request = outstanding.front();
    const bool failed = request.status != Status::kSuccess;
    if (!failed && psn::distance(request.first_psn, qp.oldest_unacked_psn) < request.psns) break;
    complete(qp, qpn, request, at);
    if (request.wants_answer()) --qp.reads_and_atomics;
    outstanding.pop_front();
    qp.held = false;
    if (failed && qp.reliable()) return qps_.enter_error(qp, qpn, at);
    if (failed) {
      qp.state = QpState::kSqError;
      return flush(qp, qpn, at);
    }
  }
  if (outstanding.empty() && std::exchange(qp.draining, false)) {
    qps_.raise(formats::eqe::Type::kSendQueueDrained, qpn, 0, at);
  }
}

void Requester::complete(Qp& qp, std::uint32_t qpn, const SendRequest& request, Time at) {
  const std::uint32_t index = std::exchange(qp.ci, index_after(qp.ci));
  ++qps_.port.counters.wqes;
  const ReceiveQueue* tagged = qps_.tables.receive_queues.find(qp.receive_queue);
  const bool own = tagged != nullptr && tagged->setup.max_tags != 0;  // the NIC wrote the entry
  const bool failed = request.status != Status::kSuccess;
  const bool signalled =
      !own && (failed || qp.signal_all || (request.flags & hw::send_flag::kSignaled) != 0);
  qps_.commit(at, [&port = qps_.port, qpn, index, failed, signalled] {
    if (failed) port.tell(&PathProbe::failed, qpn, index);
    if (!failed) port.tell(&PathProbe::retiring, qpn, PathProbe::Entries{}, signalled);
    port.tell(&Probe::retired, qpn, index, now());
  });

  hw::Cqe cqe{.wr_id = request.wr_id,
              .status = request.status,
              .opcode = meaning_of(request.opcode).completed,
              .source = hw::Source::kSendRing,
              .index = index,
              .bytes = request.bytes};
  if (signalled) return qps_.complete(qpn, qp.send_cq, cqe, at);
  if (!own || (request.flags & hw::send_flag::kRendezvousRead) == 0) return;
  cqe.opcode = hw::Completed::kTagReceive;
  cqe.flags = failed ? 0 : hw::cqe_flag::kDataValid;
  cqe.source = hw::Source::kNothing;
  cqe.receive_queue = qp.receive_queue;
  qps_.complete(qpn, static_cast<std::uint32_t>(tagged->setup.cq), cqe, at);
}

void Requester::flush(Qp& qp, std::uint32_t qpn, Time at) {
  for (SendRequest& request : std::exchange(qps_.progress(qpn).outstanding, {})) {
    request.status = Status::kFlushed;
    complete(qp, qpn, request, at);
  }
  qp.oldest_unacked_psn = qp.first_unsent_psn;
  qp.reads_and_atomics = 0;
  qp.draining = false;
  roll_back(qp, qpn);
  qps_.wake(qp, qpn, at);
}

}  // namespace hblsim::next
