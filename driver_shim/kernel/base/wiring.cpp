#include "driver_shim/kernel/base/wiring.h"

namespace hblsim::kernel {
namespace {

std::string describe_cable(const Topology& topology, PortId port) {
  if (const auto hub = topology.switch_at(port)) {
    return to_string(port) + " is on " + topology.switch_name(*hub);
  }
  const std::optional<PortId> far = topology.cabled_to(port);
  if (!far) return to_string(port) + " has no cable";
  return to_string(port) +
         (*far == port ? " has a loopback plug" : " is cabled to " + to_string(*far));
}

}  // namespace

std::string explain_unreachable(const std::string& subject, const std::string& reason) {
  return fmt::format("{} cannot reach its peer: {}; `hblsim wiring` prints the cables", subject,
                     reason);
}

void note_unreachable(Call& call, const std::string& subject, const std::string& reason) {
  call.note(kUnreachable, "{}", explain_unreachable(subject, reason));
}

void note_if_uncabled(Call& call, const Topology& topology, PortId port) {
  if (topology.cabled_to(port) || topology.switch_at(port)) return;
  call.note("uncabled", "{}, so it is down; `hblsim wiring` prints the cables",
            describe_cable(topology, port));
}

void check_route(Call& call, const Topology& topology, const std::string& subject, PortId from,
                 const Destination& to) {
  if (to.port && topology.joins(from, *to.port)) return;
  if (!topology.cabled_to(from) && !topology.switch_at(from)) {
    return note_unreachable(call, subject, describe_cable(topology, from));
  }
  if (!to.port) return;
  note_unreachable(call, subject,
                   describe_cable(topology, from) + ", and " + describe_cable(topology, *to.port));
}

}  // namespace hblsim::kernel
