// Where each member of the adapter's decoded contexts lies in a context of formats/qp_context.h.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "formats/qp_context.h"
#include "rtl_model/plugin/port_adapter.h"

namespace hblsim::rtl {

template <class Context>
using ContextField = std::pair<std::uint64_t Context::*, formats::Field>;

inline constexpr auto kRequesterFields = [] {
  using namespace formats::requester;
  using Qp = hblsim_port_requester;
  return std::to_array<ContextField<Qp>>({
      {&Qp::valid, kValid},
      {&Qp::error, kError},
      {&Qp::secured, kTrust},
      {&Qp::destination_mac, kDestinationMac},
      {&Qp::destination_ip, kDestinationIp},
      {&Qp::destination_qpn, kDestinationQpn},
      {&Qp::priority, kPriority},
      {&Qp::tunnelled, kEncapEnable},
      {&Qp::tunnel, kEncapId},
      {&Qp::remote_key, kRemoteKey},
      {&Qp::asid, kAsid},
      {&Qp::cq, kCq},
      {&Qp::wq_type, kWqType},
      {&Qp::wide_entries, kWideEntries},
      {&Qp::last_index, kLastIndex},
      {&Qp::log_peer_ring, kLogPeerRing},
      {&Qp::mtu, kMtu},
      {&Qp::timer_granularity, kTimerGranularity},
      {&Qp::scheduler_queue, kSchedulerQueue},
      {&Qp::burst, kBurst},
      {&Qp::ack_request_frequency, kAckRequestFrequency},
      {&Qp::window_mode, kCcMode},
      {&Qp::window, kWindow},
      {&Qp::back_pressure, kBackPressure},
      {&Qp::pi, kLocalPi},
      {&Qp::execution_index, kExecutionIndex},
      {&Qp::ci, kCi},
      {&Qp::next_psn, kNextPsn},
      {&Qp::first_unsent_psn, kFirstUnsentPsn},
      {&Qp::oldest_unacked_psn, kOldestUnackedPsn},
      {&Qp::sending_base_psn, kSendingBasePsn},
      {&Qp::completing_base_psn, kCompletingBasePsn},
      {&Qp::completing_psns, kCompletingPsns},
      {&Qp::psns_since_ack_request, kPsnsSinceAckRequest},
      {&Qp::nak_retries, kNakRetries},
      {&Qp::timeout_retries, kTimeoutRetries},
  });
}();

inline constexpr auto kResponderFields = [] {
  using namespace formats::responder;
  using Qp = hblsim_port_responder;
  return std::to_array<ContextField<Qp>>({
      {&Qp::valid, kValid},
      {&Qp::state, kState},
      {&Qp::destination_mac, kDestinationMac},
      {&Qp::destination_ip, kDestinationIp},
      {&Qp::destination_qpn, kDestinationQpn},
      {&Qp::priority, kPriority},
      {&Qp::tunnelled, kEncapEnable},
      {&Qp::tunnel, kEncapId},
      {&Qp::local_key, kLocalKey},
      {&Qp::asid, kAsid},
      {&Qp::cq, kCq},
      {&Qp::expected_psn, kExpectedPsn},
      {&Qp::ecn_count, kEcnCount},
  });
}();

static_assert(sizeof(hblsim_port_requester) == 8 * kRequesterFields.size());
static_assert(sizeof(hblsim_port_responder) == 8 * kResponderFields.size());

}  // namespace hblsim::rtl
