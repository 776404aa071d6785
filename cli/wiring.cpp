// hblsim wiring
#include <fmt/core.h>

#include <map>

#include "cli/commands.h"
#include "cli/workload.h"

namespace hblsim::cli {

int execute(const WiringOptions& options) {
  const Topology topology = chosen_topology(options.run, Settings(options.run.model).chip());
  std::map<std::string, std::string> far_ends;
  for (const Topology::Cable& cable : topology.cables) {
    const std::string a = to_string(cable.a);
    const std::string b = to_string(cable.b);
    far_ends[a] = b;
    far_ends[b] = a == b ? "itself" : a;
  }

  constexpr std::string_view kRow = "{:17}{:10}{}\n";
  fmt::print(kRow, "PORT", "KIND", "CABLED TO");
  for (const Site& site : topology.sites) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      const std::string name = to_string(PortId{site.card, port});
      const bool external = site.external(port);
      far_ends.try_emplace(name, external && topology.has_switch ? "the switch" : "nothing");
      fmt::print(kRow, name, external ? "external" : "internal", far_ends[name]);
    }
  }
  return 0;
}

}  // namespace hblsim::cli
