#include "sim/port/qp_context.h"

namespace hblsim::nic {

QpContext::QpContext(PortCore& port)
    : port_(port),
      requesters_(port, port.card.bus.hbm().bytes(), port.setup.requester_contexts),
      responders_(port, port.card.bus.hbm().bytes(), port.setup.responder_contexts) {
  port.seams.requester_context.bind(*this);
  port.seams.responder_context.bind(*this);
  port.meter("requester_context", requesters_.pipeline());
  port.meter("responder_context", responders_.pipeline());
  port.peek_requester = [this](std::uint32_t qpn) { return requesters_.peek(qpn); };
  port.peek_responder = [this](std::uint32_t qpn) { return responders_.peek(qpn); };
}

void QpContext::accept(RequesterRequest request, Time at) {
  if (const auto* plain = std::get_if<Visit<RequesterContext>>(&request)) {
    RequesterContext& qp = requesters_.access(plain->qpn, at);
    return plain->visit(qp, at);
  }
  const auto& doorbell = std::get<DoorbellVisit>(request);
  RequesterContext& qp = requesters_.access(doorbell.qpn, at);
  doorbell.visit(qp, port_.rules.ring_doorbell(qp, doorbell.pi, doorbell.asid), at);
}

void QpContext::accept(Visit<ResponderContext> request, Time at) {
  ResponderContext& qp = responders_.access(request.qpn, at);
  request.visit(qp, at);
}

}  // namespace hblsim::nic
