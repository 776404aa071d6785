#include "driver_shim/kernel/base/wiring.h"

namespace hblsim::kernel {
namespace {

bool is_on_switch(const Topology& topology, PortId port) {
  return topology.has_switch && topology.sites.at(port.card).external(port.port) &&
         !cabled_to(topology, port);
}

std::string describe_cable(const Topology& topology, PortId port) {
  if (is_on_switch(topology, port)) return to_string(port) + " is on the switch";
  const std::optional<PortId> far = cabled_to(topology, port);
  if (!far) return to_string(port) + " has no cable";
  return to_string(port) +
         (*far == port ? " has a loopback plug" : " is cabled to " + to_string(*far));
}

}  // namespace

std::optional<PortId> cabled_to(const Topology& topology, PortId port) {
  for (const Topology::Cable& cable : topology.cables) {
    if (cable.a == port) return cable.b;
    if (cable.b == port) return cable.a;
  }
  return std::nullopt;
}

std::string explain_unreachable(const std::string& subject, const std::string& reason) {
  return fmt::format("{} cannot reach its peer: {}; `hblsim wiring` prints the cables", subject,
                     reason);
}

void note_unreachable(Call& call, const std::string& subject, const std::string& reason) {
  call.note(kUnreachable, "{}", explain_unreachable(subject, reason));
}

void check_route(Call& call, const Topology& topology, const std::string& subject, PortId from,
                 const Destination& to) {
  const std::optional<PortId> far = cabled_to(topology, from);
  if (!far && !is_on_switch(topology, from)) {
    return note_unreachable(call, subject, describe_cable(topology, from));
  }
  if (!to.port || far == to.port || (!far && is_on_switch(topology, *to.port))) return;
  note_unreachable(call, subject,
                   describe_cable(topology, from) + ", and " + describe_cable(topology, *to.port));
}

}  // namespace hblsim::kernel
