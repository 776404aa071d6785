// QP contexts, decoded. formats/qp_context.h has their bits and meanings.
#pragma once

#include <cstdint>

#include "formats/qp_context.h"
#include "sim/core/packet.h"

namespace hblsim {

struct RequesterContext {
  using Raw = formats::Bytes<formats::requester::kBytes>;
  static RequesterContext decode(const Raw& raw);
  Raw encode() const;

  std::uint32_t mtu_bytes() const { return 1024U << mtu; }
  // Not route.priority, which only marks its packets.
  std::uint8_t scheduling_priority() const { return scheduler_queue % 4; }

  Route route;
  std::uint32_t remote_key = 0;
  std::uint32_t asid = 0;
  std::uint32_t cq = 0;
  std::uint8_t wq_type = 0;
  std::uint8_t mtu = 0;
  std::uint8_t trust = 0;
  std::uint8_t scheduler_queue = 0;
  std::uint8_t timer_granularity = 0;
  std::uint8_t log_peer_ring = 0;
  std::uint8_t ack_request_frequency = 0;
  bool wide_entries = false;
  bool back_pressure = false;
  bool plain = false;

  std::uint32_t last_index = 0;
  std::uint32_t local_pi = 0;
  std::uint32_t execution_index = 0;
  std::uint32_t ci = 0;

  std::uint32_t next_psn = 0;
  std::uint32_t first_unsent_psn = 0;
  std::uint32_t sending_base_psn = 0;
  std::uint32_t oldest_unacked_psn = 0;
  std::uint32_t completing_base_psn = 0;
  std::uint32_t completing_psns = 0;
  std::uint8_t psns_since_ack_request = 0;
  std::uint8_t nak_retries = 0;
  std::uint8_t timeout_retries = 0;

  // A QP that asks for rendezvous counts, free-running, the peer's entries that it has filled
  // (remote_pi) and that the peer has finished (remote_ci). On the peer, remote_pi is a ring index
  // like local_pi, and remote_ci is the free-running count that it reports.
  std::uint32_t remote_pi = 0;
  std::uint32_t remote_ci = 0;
  std::uint32_t oldest_remote_pi = 0;
  std::uint32_t fetched_value = 0;

  std::uint8_t cc_mode = 0;
  std::uint8_t rtt_state = 0;
  std::uint32_t window = 0;
  std::uint32_t burst = 0;
  std::uint32_t pacing_cycles = 0;
  std::uint32_t rtt_timestamp = 0;
  std::uint32_t rtt_psn = 0;
  std::uint32_t marked_acks = 0;
  std::uint32_t psns_delivered = 0;

  std::uint32_t patcher_remote_pi = 0;
  std::uint16_t rank = 0;
  std::uint8_t lag_index = 0;
  bool last_in_lag = false;
  bool last_rank = false;

  bool retiring = false;
  bool fenced = false;
  bool awaiting_peer_room = false;
  bool in_work = false;  // queued in the scheduler, or having its turn
  bool error = false;
  bool valid = false;
};

struct ResponderContext {
  using Raw = formats::Bytes<formats::responder::kBytes>;
  static ResponderContext decode(const Raw& raw);
  Raw encode() const;

  Route route;
  std::uint32_t local_key = 0;
  std::uint32_t asid = 0;
  std::uint32_t cq = 0;
  std::uint32_t peer_qpn = 0;
  std::uint32_t expected_psn = 0;
  formats::responder::State state = formats::responder::State::kOpen;
  std::uint8_t ecn_count = 0;
  bool raw_transport = false;
  bool valid = false;
  bool plain = false;
};

}  // namespace hblsim
