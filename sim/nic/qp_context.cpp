#include "sim/nic/qp_context.h"

namespace hblsim::nic {

template <class Context>
ContextCache<Context>::ContextCache(PortCore& port, const std::uint64_t& table)
    : port_(port),
      table_(table),
      cache_(port.params.qp_context.cache_entries, port.params.qp_context.cache_ways) {}

template <class Context>
std::uint64_t ContextCache<Context>::address(std::uint64_t qpn) const {
  return table_ + qpn * sizeof(typename Context::Raw);
}

template <class Context>
Context ContextCache<Context>::load(std::uint32_t qpn) const {
  typename Context::Raw raw;
  port_.card.bus.hbm().bytes().read(address(qpn), raw);
  return Context::decode(raw);
}

template <class Context>
Context& ContextCache<Context>::access(std::uint32_t qpn, Time& at) {
  at = pipeline_.use(at, port_.params.cycles(port_.params.qp_context.hit_cycles));
  if (qpn >= port_.setup.qp_count) return absent_ = {};
  if (Context* cached = cache_.find({qpn})) {
    ++port_.counters.context_hits;
    return *cached;
  }

  ++port_.counters.context_misses;
  Hbm& hbm = port_.card.bus.hbm();
  constexpr std::size_t kBytes = sizeof(typename Context::Raw);
  if (const auto& victim = cache_.victim({qpn}); victim.valid()) {
    hbm.bytes().write(address(victim.key.number), victim.value.encode());
    hbm.access(kBytes, at);
  }
  at = pipeline_.use(at, hbm.access(kBytes, at) - at);
  return cache_.insert({qpn}, load(qpn));
}

template <class Context>
Context ContextCache<Context>::peek(std::uint32_t qpn) const {
  for (const auto& line : cache_.lines()) {
    if (line.valid() && line.key.number == qpn) return line.value;
  }
  return load(qpn);
}

template class ContextCache<RequesterContext>;
template class ContextCache<ResponderContext>;

QpContext::QpContext(PortCore& port)
    : port_(port),
      requesters_(port, port.setup.requester_contexts),
      responders_(port, port.setup.responder_contexts) {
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
