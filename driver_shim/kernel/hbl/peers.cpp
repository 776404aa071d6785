#include "driver_shim/kernel/hbl/peers.h"

#include "driver_shim/kernel/base/wiring.h"
#include "driver_shim/kernel/hbl/driver.h"

namespace hblsim::kernel {
namespace {

PortId port_of(const Context& context, const Qp& qp) {
  return {context.device().board().site.card, qp.port_number() - 1};
}

const Context* context_on(const Machine& machine, unsigned card) {
  return dynamic_cast<const GaudiDriver&>(*machine.drivers.at(card)).context();
}

const HardwareQp* find_qp(const Machine& machine, PortId where, std::uint32_t number) {
  const Context* context = context_on(machine, where.card);
  const Port* port = context != nullptr ? context->find_port(where.port + 1) : nullptr;
  return port != nullptr && port->qps().contains(number) ? port->qps().at(number).get() : nullptr;
}

// An internal port has no address, and sends to whatever its cable leads to. Returns that port, if
// it lacks the QP's peer.
std::optional<PortId> far_end_without_peer(const Context& context, const Qp& qp) {
  const std::optional<PortId> far = context.machine().topology.cabled_to(port_of(context, qp));
  const bool lacks = far && !qp.destination().port &&
                     find_qp(context.machine(), *far, qp.destination_qpn()) == nullptr;
  return lacks ? far : std::nullopt;
}

std::string lacks_peer(const Machine& machine, PortId far, const Qp& qp) {
  const IdRange numbers = machine.facts.qp_numbers.of(far.port);
  const bool of_neighbour =
      !numbers.contains(qp.destination_qpn()) &&
      machine.facts.qp_numbers.of(far.port ^ 1).contains(qp.destination_qpn());
  return fmt::format(
      "its cable leads to {}, which has no QP {}{}", to_string(far), qp.destination_qpn(),
      of_neighbour ? fmt::format(" (its numbers are {} to {})", numbers.first, numbers.last())
                   : "");
}

// Names another port whose QP of the peer's number is in `state` or below, and so may be the one
// meant.
std::string though_elsewhere(const Machine& machine, const Qp& qp, QpState state) {
  for (const Site& site : machine.topology.sites) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      const HardwareQp* found = find_qp(machine, {site.card, port}, qp.destination_qpn());
      const Qp* other = found != nullptr ? found->owner() : nullptr;
      if (other == nullptr || other == &qp || other->state() > state) continue;
      return fmt::format(", though {} has one", to_string(PortId{site.card, port}));
    }
  }
  return "";
}

}  // namespace

// The peer may simply not have reached INIT yet, so a missing one is not enough for a note.
void check_connection(Call& call, const Context& context, const Qp& qp) {
  const Machine& machine = context.machine();
  check_route(call, machine.topology, qp.name(), port_of(context, qp), qp.destination());
  const std::optional<PortId> far = far_end_without_peer(context, qp);
  // With hbldv, a program may connect all its ports before it knows which have a peer.
  if (!far || context.is_direct()) return;
  const std::string evidence = context_on(machine, far->card) == nullptr
                                   ? ", as no program has that card open"
                                   : though_elsewhere(machine, qp, QpState::kInit);
  if (!evidence.empty())
    note_unreachable(call, qp.name(), lacks_peer(machine, *far, qp) + evidence);
}

void check_first_send(const Origin& doorbell, const Context& context, const Qp& qp) {
  const std::optional<PortId> far = far_end_without_peer(context, qp);
  if (!far || qp.loops_back()) return;
  const std::string reason = lacks_peer(context.machine(), *far, qp) +
                             though_elsewhere(context.machine(), qp, QpState::kRts);
  context.machine().log.note(kUnreachable, fmt::format("{}: {}", doorbell.describe(),
                                                       explain_unreachable(qp.name(), reason)));
}

}  // namespace hblsim::kernel
