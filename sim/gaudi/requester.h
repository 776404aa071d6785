// The requester's side of the reliable transport, as steps on its context. Go-back-N.
//
// Three indices chase each other round the ring: CI <= execution index <= PI. CI never passes the
// execution index, even when an acknowledgement overtakes a rollback: the transmitter then steps
// over the acknowledged entries, which is how it learns where each one ends.
#pragma once

#include <cstdint>
#include <string_view>

#include "sim/gaudi/chip_rules.h"

namespace hblsim::requester {

// Entries that have been posted and not yet begun or finished.
std::uint32_t entries_to_send(const RequesterContext& qp, const RingShape& ring);
bool can_send(const RequesterContext& qp, const RingShape& ring);
inline bool awaits_ack(const RequesterContext& qp) { return qp.next_psn != qp.oldest_unacked_psn; }

// kNever if the QP never times out.
Time timeout(const RequesterContext& qp);

struct Step {
  enum class Kind : std::uint8_t {
    kPacket,
    kPassed,  // the entry needs no packet: a NOP, or one that is already acknowledged
    kHeld,    // the peer's ring is full
  };
  Kind kind;
  std::uint32_t psn = 0;
  std::uint32_t offset = 0;  // in the message
  std::uint32_t bytes = 0;
  std::uint32_t peer_entry = 0;
  bool last = false;  // of the entry
  bool resent = false;
};

// Takes the next step through `work`, the entry at the execution index. Needs can_send().
Step step(RequesterContext& qp, const ChipRules& rules, const SendWork& work);

// Whether the packet that step() just gave should ask for an acknowledgement.
bool take_ack_request(RequesterContext& qp, bool wanted);

struct RetryLimits {
  static RetryLimits of(const formats::regs::PortSetup& port) {
    return {port.timeout_retry_limit, port.nak_retry_limit};
  }

  std::uint64_t timeouts;
  std::uint64_t naks;
};

struct AckResult {
  QpError error = QpError::kNone;
  bool stale = false;
  bool progress = false;
  bool rolled_back = false;
};
AckResult take_ack(RequesterContext& qp, const PacketHeader& ack, RetryLimits limits);

// Needs awaits_ack().
QpError take_timeout(RequesterContext& qp, RetryLimits limits);

// Whether the entry at CI may be complete, and so is worth reading.
bool may_retire(const RequesterContext& qp);
// Retires `work`, the entry at CI, if all of it is acknowledged.
bool retire(RequesterContext& qp, const RingShape& ring, const RetireWork& work);

// What a QP with unfinished work waits for, in words; empty if it has none.
std::string_view waits_for(const RequesterContext& qp, const RingShape& ring);

}  // namespace hblsim::requester
