#include "sim/gaudi/requester.h"

#include "sim/core/psn.h"

namespace hblsim::requester {
namespace {

namespace wq_type = formats::wq_type;

// Rendezvous counts run free in 22 bits.
constexpr std::uint32_t kCountMask = (1U << formats::requester::kRemotePi.width) - 1;
constexpr std::uint32_t next_count(std::uint32_t count) { return (count + 1) & kCountMask; }
constexpr bool count_before(std::uint32_t a, std::uint32_t b) {
  return ((a - b) & kCountMask) > kCountMask / 2;
}

bool window_open(const RequesterContext& qp) {
  // More than half the PSN ring in flight could not be told from the past.
  const std::uint32_t limit =
      qp.cc_mode == formats::cc_mode::kOff ? psn::kHalf - 1 : std::min(qp.window, psn::kHalf - 1);
  return psn::distance(qp.oldest_unacked_psn, qp.next_psn) < limit;
}

// A window that has just shrunk lets one more packet through, to ask for the ACK that reopens it.
bool window_allows(const RequesterContext& qp) {
  return window_open(qp) || (qp.psns_since_ack_request != 0 && qp.window != 0);
}

bool peer_has_room(const RequesterContext& qp, const ChipRules& rules, std::uint32_t entry) {
  const std::uint32_t capacity = rules.ring(1U << qp.log_peer_ring).capacity;
  return count_before(entry, qp.remote_ci) || ((entry - qp.remote_ci) & kCountMask) < capacity;
}

void finish_entry(RequesterContext& qp, const RingShape& ring, Verb verb, std::uint32_t span) {
  qp.sending_base_psn = psn::add(qp.sending_base_psn, span);
  qp.execution_index = ring.next(qp.execution_index);
  if (is_rendezvous(verb)) qp.remote_pi = next_count(qp.remote_pi);
  // The context has room for one result, so nothing follows a fetch-add until it has retired.
  qp.fenced = verb == Verb::kFetchAdd;
}

void roll_back(RequesterContext& qp) {
  qp.next_psn = qp.oldest_unacked_psn;
  qp.sending_base_psn = qp.completing_base_psn;
  qp.execution_index = qp.ci;
  if (qp.wq_type == wq_type::kWrite) qp.remote_pi = qp.oldest_remote_pi;
  qp.fenced = false;
  qp.awaiting_peer_room = false;
  qp.rtt_state = 0;
}

QpError retry(RequesterContext& qp, std::uint8_t& retries, std::uint64_t limit, QpError error) {
  // Also on the last failure, so that a driver can restart the QP from where it stands.
  roll_back(qp);
  if (retries >= std::min<std::uint64_t>(limit, 255)) return error;
  ++retries;
  return QpError::kNone;
}

void advance(RequesterContext& qp, std::uint32_t first_unacked) {
  qp.psns_delivered =
      psn::add(qp.psns_delivered, psn::distance(qp.oldest_unacked_psn, first_unacked));
  qp.oldest_unacked_psn = first_unacked;
  if (psn::before(qp.next_psn, first_unacked)) qp.next_psn = first_unacked;
  qp.nak_retries = 0;
  qp.timeout_retries = 0;
}

}  // namespace

std::uint32_t entries_to_send(const RequesterContext& qp, const RingShape& ring) {
  const std::uint32_t posted = ring.distance(qp.execution_index, qp.local_pi);
  if (qp.wq_type != wq_type::kRead && qp.wq_type != wq_type::kRendezvous) return posted;
  const std::uint32_t filled = ring.distance(qp.execution_index, qp.remote_pi);
  return qp.wq_type == wq_type::kRead ? filled : std::min(posted, filled);
}

bool can_send(const RequesterContext& qp, const RingShape& ring) {
  return qp.valid && !qp.error && !qp.fenced && !qp.awaiting_peer_room && window_allows(qp) &&
         entries_to_send(qp, ring) != 0;
}

Time timeout(const RequesterContext& qp) {
  if (qp.timer_granularity == 0 || qp.timer_granularity >= 32) return kNever;
  return std::chrono::microseconds{std::int64_t{4} << qp.timer_granularity};
}

Step step(RequesterContext& qp, const ChipRules& rules, const SendWork& work) {
  const RingShape ring = rules.ring(qp);
  const std::uint32_t span = psn_span(work.verb, work.wire_bytes, qp.mtu_bytes());
  const std::uint32_t packet = psn::distance(qp.sending_base_psn, qp.next_psn);
  if (packet >= span) {
    finish_entry(qp, ring, work.verb, span);
    return {.kind = Step::Kind::kPassed, .last = true};
  }

  Step result{.kind = Step::Kind::kPacket,
              .psn = qp.next_psn,
              .offset = packet * qp.mtu_bytes(),
              .last = packet + 1 == span,
              .resent = qp.next_psn != qp.first_unsent_psn};
  result.bytes = std::min(work.wire_bytes - result.offset, qp.mtu_bytes());
  if (is_rendezvous(work.verb)) {
    const std::uint32_t entry = work.peer_entry.value_or(qp.remote_pi);
    qp.awaiting_peer_room = !peer_has_room(qp, rules, entry);
    if (qp.awaiting_peer_room) return {.kind = Step::Kind::kHeld};
    result.peer_entry = rules.peer_entry(entry, 1U << qp.log_peer_ring);
  }

  qp.next_psn = psn::add(qp.next_psn, 1);
  if (!result.resent) qp.first_unsent_psn = qp.next_psn;
  if (result.last) finish_entry(qp, ring, work.verb, span);
  return result;
}

bool take_ack_request(RequesterContext& qp, bool wanted) {
  if (!wanted && window_open(qp) && qp.psns_since_ack_request + 1 < qp.ack_request_frequency) {
    ++qp.psns_since_ack_request;
    return false;
  }
  qp.psns_since_ack_request = 0;
  return true;
}

AckResult take_ack(RequesterContext& qp, const PacketHeader& ack, RetryLimits limits) {
  if (!qp.valid) return {.error = QpError::kAckInvalidQp};
  if (qp.error) return {.stale = true};
  const bool nak = ack.syndrome == kSequenceNak;
  if (!nak && ack.syndrome > kAckSyndrome) return {.error = QpError::kBadAckSyndrome};

  if (ack.consumer_index && count_before(qp.remote_ci, *ack.consumer_index)) {
    qp.remote_ci = *ack.consumer_index;
    qp.timeout_retries = 0;
    qp.awaiting_peer_room = false;
  }
  qp.marked_acks = psn::add(qp.marked_acks, ack.ecn_count);

  const std::uint32_t first_unacked = nak ? ack.psn : psn::add(ack.psn, 1);
  if (psn::before(first_unacked, qp.oldest_unacked_psn)) return {.stale = true};
  if (psn::before(qp.first_unsent_psn, first_unacked)) return {.error = QpError::kAckUnsent};

  AckResult result{.progress = first_unacked != qp.oldest_unacked_psn};
  if (result.progress) {
    advance(qp, first_unacked);
    if (ack.kind == PacketKind::kAtomicAck) qp.fetched_value = ack.atomic_value;
  }
  if (nak && awaits_ack(qp)) {
    result.rolled_back = true;
    result.error = retry(qp, qp.nak_retries, limits.naks, QpError::kNakRetries);
  }
  result.stale = !result.progress && !result.rolled_back && !ack.consumer_index;
  return result;
}

QpError take_timeout(RequesterContext& qp, RetryLimits limits) {
  return retry(qp, qp.timeout_retries, limits.timeouts, QpError::kTimeoutRetries);
}

bool may_retire(const RequesterContext& qp) {
  return qp.valid && !qp.error && qp.ci != qp.execution_index &&
         psn::distance(qp.completing_base_psn, qp.oldest_unacked_psn) >= qp.completing_psns;
}

bool retire(RequesterContext& qp, const RingShape& ring, const RetireWork& work) {
  qp.completing_psns = psn_span(work.verb, work.wire_bytes, qp.mtu_bytes());
  if (!may_retire(qp)) return false;
  qp.completing_base_psn = psn::add(qp.completing_base_psn, qp.completing_psns);
  qp.completing_psns = 0;
  qp.ci = ring.next(qp.ci);
  if (qp.ci == qp.execution_index) qp.fenced = false;
  if (qp.wq_type != wq_type::kWrite) {
    qp.remote_ci = next_count(qp.remote_ci);
  } else if (is_rendezvous(work.verb)) {
    qp.oldest_remote_pi = next_count(qp.oldest_remote_pi);
  }
  return true;
}

std::string_view waits_for(const RequesterContext& qp, const RingShape& ring) {
  const bool unsent = entries_to_send(qp, ring) != 0;
  const bool unmatched = qp.wq_type == wq_type::kRendezvous && qp.local_pi != qp.remote_pi;
  if (!qp.valid || (!unsent && !unmatched && qp.ci == qp.execution_index)) return {};
  if (qp.error) return "nothing: it is in error";
  if (qp.cc_mode != formats::cc_mode::kOff && qp.window == 0) return "its window, which is 0";
  if (qp.timeout_retries != 0 && !qp.awaiting_peer_room)
    return "an acknowledgement, and is resending after timeouts";
  if (awaits_ack(qp)) return "an acknowledgement";
  if (qp.awaiting_peer_room) return "room in its peer's rendezvous ring";
  if (unsent && !qp.fenced) return "the transmitter";
  if (qp.ci == qp.execution_index) return "the other half of a rendezvous";
  if (may_retire(qp)) return "room for a completion";
  return "more PSNs than it sent: an RWQE's size is larger than its SWQE's";
}

}  // namespace hblsim::requester
