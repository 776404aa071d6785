#include "sim/gaudi/responder.h"

#include "formats/gaudi3.h"
#include "sim/core/psn.h"

namespace hblsim::responder {

using formats::responder::State;

Admission admit(ResponderContext& qp, const PacketHeader& request) {
  if (!qp.valid || qp.state == State::kClosed || qp.state == State::kError) return {Verdict::kNoQp};
  if (qp.raw_transport) return {Verdict::kFail, QpError::kRawMismatch};
  if (request.key != qp.local_key) {
    qp.state = State::kError;
    return {Verdict::kFail, QpError::kKeyMismatch};
  }
  if (qp.plain && request.kind == PacketKind::kFetchAdd) {
    qp.state = State::kError;
    return {Verdict::kFail, QpError::kFetchAddNotServed};
  }
  if (request.ecn_marked && qp.ecn_count < formats::responder::kEcnCount.mask()) ++qp.ecn_count;

  if (request.psn == qp.expected_psn) {
    qp.expected_psn = psn::add(qp.expected_psn, 1);
    qp.state = State::kOpen;
    return {Verdict::kExecute};
  }
  if (psn::before(request.psn, qp.expected_psn)) return {Verdict::kDuplicate};
  if (qp.state == State::kResync) return {Verdict::kStillGap};
  qp.state = State::kResync;
  return {Verdict::kSequenceGap};
}

QpError check_rendezvous(const RequesterContext& fed, const PacketHeader& request,
                         const RingShape& ring, bool advanced_port) {
  const unsigned wanted = request.kind == PacketKind::kReadRendezvous
                              ? formats::wq_type::kRead
                              : formats::wq_type::kRendezvous;
  if (!fed.valid || !advanced_port) return QpError::kRendezvousInvalidQp;
  if (fed.wq_type != wanted) return QpError::kRendezvousWrongType;
  return request.address >= ring.modulus ? QpError::kRendezvousIndex : QpError::kNone;
}

std::uint32_t fetch_add(std::uint32_t word, std::uint32_t operand) {
  namespace swqe = formats::gaudi3::swqe;
  formats::Bytes<formats::swqe::kBytes> entry{};
  formats::set(entry, formats::swqe::kTag, operand);
  const auto bits = formats::get<unsigned>(entry, swqe::kCounterBits);
  const std::uint32_t counter = bits == 0 || bits >= 32 ? ~0U : (1U << bits) - 1;
  return (word & ~counter) | ((word + formats::get<std::uint32_t>(entry, swqe::kAddend)) & counter);
}

}  // namespace hblsim::responder
