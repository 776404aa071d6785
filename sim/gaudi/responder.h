// The responder's side of the reliable transport, as steps on its context.
#pragma once

#include <cstdint>

#include "sim/gaudi/contexts.h"
#include "sim/gaudi/qp_error.h"
#include "sim/gaudi/work.h"

namespace hblsim::responder {

enum class Verdict : std::uint8_t {
  kExecute,
  kDuplicate,    // acknowledge again, but do not execute: a reduction applies once
  kSequenceGap,  // the first packet after a loss: send a NAK
  kStillGap,     // the packets after that are dropped silently
  kNoQp,         // absent, not yet in RTR, or in error: dropped silently
  kFail,
};

struct Admission {
  Verdict verdict;
  QpError error = QpError::kNone;
};

// Checks a request's state, key and PSN, and moves the context on.
Admission admit(ResponderContext& qp, const PacketHeader& request);

// Checks an admitted rendezvous against `fed`, the requester whose send ring it would fill.
QpError check_rendezvous(const RequesterContext& fed, const PacketHeader& request,
                         const RingShape& ring, bool advanced_port);

// The word after a fetch-add: the operand gives an addend, and how many low bits form the counter.
std::uint32_t fetch_add(std::uint32_t word, std::uint32_t operand);

}  // namespace hblsim::responder
