#include "sim/gaudi/contexts.h"

#include <type_traits>

namespace hblsim {
namespace {

template <class Context, class Visit>
void each_requester_field(Context& qp, Visit visit) {
  using namespace formats::requester;
  visit(kDestinationMac, qp.route.mac);
  visit(kDestinationIp, qp.route.ip);
  visit(kDestinationQpn, qp.route.qpn);
  visit(kEncapId, qp.route.encap_id);
  visit(kEncapEnable, qp.route.encap);
  visit(kPriority, qp.route.priority);
  visit(kLoopback, qp.route.loopback);
  visit(kPlain, qp.plain);
  visit(kRemoteKey, qp.remote_key);
  visit(kAsid, qp.asid);
  visit(kCq, qp.cq);
  visit(kWqType, qp.wq_type);
  visit(kMtu, qp.mtu);
  visit(kTrust, qp.trust);
  visit(kSchedulerQueue, qp.scheduler_queue);
  visit(kTimerGranularity, qp.timer_granularity);
  visit(kLogPeerRing, qp.log_peer_ring);
  visit(kAckRequestFrequency, qp.ack_request_frequency);
  visit(kWideEntries, qp.wide_entries);
  visit(kBackPressure, qp.back_pressure);
  visit(kLastIndex, qp.last_index);
  visit(kLocalPi, qp.local_pi);
  visit(kExecutionIndex, qp.execution_index);
  visit(kCi, qp.ci);
  visit(kNextPsn, qp.next_psn);
  visit(kFirstUnsentPsn, qp.first_unsent_psn);
  visit(kSendingBasePsn, qp.sending_base_psn);
  visit(kOldestUnackedPsn, qp.oldest_unacked_psn);
  visit(kCompletingBasePsn, qp.completing_base_psn);
  visit(kCompletingPsns, qp.completing_psns);
  visit(kPsnsSinceAckRequest, qp.psns_since_ack_request);
  visit(kNakRetries, qp.nak_retries);
  visit(kTimeoutRetries, qp.timeout_retries);
  visit(kRemotePi, qp.remote_pi);
  visit(kRemoteCi, qp.remote_ci);
  visit(kOldestRemotePi, qp.oldest_remote_pi);
  visit(kFetchedValue, qp.fetched_value);
  visit(kCcMode, qp.cc_mode);
  visit(kRttState, qp.rtt_state);
  visit(kWindow, qp.window);
  visit(kBurst, qp.burst);
  visit(kPacingTime, qp.pacing_cycles);
  visit(kRttTimestamp, qp.rtt_timestamp);
  visit(kRttPsn, qp.rtt_psn);
  visit(kMarkedAcks, qp.marked_acks);
  visit(kPsnsDelivered, qp.psns_delivered);
  visit(kPatcherRemotePi, qp.patcher_remote_pi);
  visit(kRank, qp.rank);
  visit(kLagIndex, qp.lag_index);
  visit(kLastInLag, qp.last_in_lag);
  visit(kLastRank, qp.last_rank);
  visit(kRetiring, qp.retiring);
  visit(kFenced, qp.fenced);
  visit(kAwaitingPeerRoom, qp.awaiting_peer_room);
  visit(kInWork, qp.in_work);
  visit(kError, qp.error);
  visit(kValid, qp.valid);
}

template <class Context, class Visit>
void each_responder_field(Context& qp, Visit visit) {
  using namespace formats::responder;
  visit(kDestinationMac, qp.route.mac);
  visit(kDestinationIp, qp.route.ip);
  visit(kDestinationQpn, qp.route.qpn);
  visit(kEncapId, qp.route.encap_id);
  visit(kEncapEnable, qp.route.encap);
  visit(kPriority, qp.route.priority);
  visit(kLoopback, qp.route.loopback);
  visit(kPlain, qp.plain);
  visit(kLocalKey, qp.local_key);
  visit(kAsid, qp.asid);
  visit(kCq, qp.cq);
  visit(kPeerQpn, qp.peer_qpn);
  visit(kExpectedPsn, qp.expected_psn);
  visit(kState, qp.state);
  visit(kEcnCount, qp.ecn_count);
  visit(kRawTransport, qp.raw_transport);
  visit(kValid, qp.valid);
}

auto reader(std::span<const std::uint8_t> raw) {
  return [raw]<class T>(formats::Field field, T& member) { member = formats::get<T>(raw, field); };
}

auto writer(std::span<std::uint8_t> raw) {
  return [raw](formats::Field field, auto member) {
    formats::set(raw, field, static_cast<std::uint64_t>(member));
  };
}

}  // namespace

[[gnu::flatten]] RequesterContext RequesterContext::decode(const Raw& raw) {
  RequesterContext qp;
  each_requester_field(qp, reader(raw));
  return qp;
}

[[gnu::flatten]] RequesterContext::Raw RequesterContext::encode() const {
  Raw raw{};
  each_requester_field(*this, writer(raw));
  return raw;
}

[[gnu::flatten]] ResponderContext ResponderContext::decode(const Raw& raw) {
  ResponderContext qp;
  each_responder_field(qp, reader(raw));
  return qp;
}

[[gnu::flatten]] ResponderContext::Raw ResponderContext::encode() const {
  Raw raw{};
  each_responder_field(*this, writer(raw));
  return raw;
}

}  // namespace hblsim
