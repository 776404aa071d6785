#include "sim/gaudi/qp_table.h"

namespace hblsim::gaudi {

QpTable::QpTable(nic::PortServices& its_port)
    : port(its_port),
      rules(ChipRules::of(port.params.chip->chip, port.params.legacy_checks)),
      requesters_(port, "requester_context", port.card.bus.hbm().bytes(),
                  port.setup.requester_contexts),
      responders_(port, "responder_context", port.card.bus.hbm().bytes(),
                  port.setup.responder_contexts) {
  seams.requester_context.bind(*this);
  seams.responder_context.bind(responders_);
  seams.requester_context.allow_bypass(port.params.fast_paths);
  seams.responder_context.allow_bypass(port.params.fast_paths);
}

void QpTable::accept(RequesterRequest request, Time at) {
  if (auto* plain = std::get_if<nic::Visit<Context>>(&request))
    return requesters_.accept(std::move(*plain), at);
  auto& doorbell = std::get<DoorbellVisit>(request);
  const std::uint32_t qpn = doorbell.qpn;
  requesters_.accept({qpn,
                      [this, rung = std::move(doorbell)](Context& qp, Time when) {
                        rung.visit(qp, rules.ring_doorbell(qp, rung.pi, rung.asid), when);
                      }},
                     at);
}

std::optional<FetchRequest> QpTable::next_fetch(const Context& qp, std::uint32_t qpn, Time at) {
  const QueueFacts queue = queue_of(qp);
  if (!qp.valid) report(qpn, QpError::kScheduledInvalidQp, at);
  if (!requester::can_send(qp, queue.ring)) return std::nullopt;
  // A message that is under way is probably long, so reading ahead would be wasted.
  const bool under_way = qp.next_psn != qp.sending_base_psn;
  return FetchRequest{qpn, qp.asid, queue, qp.execution_index,
                      under_way ? 1 : requester::entries_to_send(qp, queue.ring)};
}

void QpTable::fail(Context& qp, std::uint32_t qpn, QpError error, Time at,
                   std::string_view detail) {
  if (qp.error) return;
  qp.error = qp.valid;
  report(qpn, error, at, detail);
}

void QpTable::warn_of(std::uint32_t qpn, QpError error, std::string_view outcome) {
  port.card.log.warn(describe(error), [&] {
    return fmt::format("{} qp {}: {}; {}", port.name(), qpn, describe(error), outcome);
  });
}

void QpTable::report(std::uint32_t qpn, QpError error, Time at, std::string_view detail) {
  const std::uint32_t code = rules.checks().syndrome(error);
  port.explain_error(qpn, fmt::format("syndrome {:#04x}: {}{}{}", code, detail,
                                      detail.empty() ? "" : ": ", describe(error)));
  port.seams.event_queue.send({formats::eqe::Type::kQpError, qpn, code}, at);
}

PacketPtr QpTable::packet_for(const Route& route, std::uint32_t qpn) const {
  PacketPtr packet = port.packet_for(route, qpn);
  if (route.encap) packet->encap = encap_of(route);
  return packet;
}

}  // namespace hblsim::gaudi
