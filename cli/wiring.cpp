// hblsim wiring
#include <fmt/core.h>

#include <map>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/workload.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

std::string describe(const Topology::Wire& wire) {
  return (wire.gbps ? fmt::format(", {} Gb/s", *wire.gbps) : "") +
         (wire.latency ? ", " + format_duration(*wire.latency) : "");
}

}  // namespace

int execute(const WiringOptions& options) {
  const Settings settings(options.run.model);
  const Topology topology = chosen_topology(options.run, settings.chip());
  for (const std::string& assignment : options.run.model.sets) {
    const std::string& key = settings.table.find(split(assignment, '=')[0]).key;
    if (!options.run.fabric || !(key.starts_with("fabric.") || key == "port.rate_gbps")) {
      note(fmt::format("--set {} has no effect on this wiring", key));
    }
  }

  std::map<std::string, std::string> far_ends;
  for (const Topology::Access& access : topology.all_accesses()) {
    far_ends[to_string(access.port)] = topology.switch_name(access.to) + describe(access.wire);
  }
  for (const Topology::Cable& cable : topology.cables) {
    const std::string a = to_string(cable.a);
    const std::string b = to_string(cable.b);
    far_ends[a] = b + describe(cable.wire);
    far_ends[b] = (a == b ? "itself" : a) + describe(cable.wire);
  }

  constexpr std::string_view kRow = "{:16} {:10}{}\n";
  fmt::print(kRow, "PORT", "KIND", "CABLED TO");
  for (const Site& site : topology.sites) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      const std::string name = to_string(PortId{site.card, port});
      const bool external = site.external(port);
      far_ends.try_emplace(name, "nothing");
      fmt::print(kRow, name, external ? "external" : "internal", far_ends[name]);
    }
  }
  for (const Topology::Trunk& trunk : topology.trunks) {
    fmt::print(kRow, topology.switch_name(trunk.a), "trunk",
               topology.switch_name(trunk.b) + describe(trunk.wire));
  }
  return 0;
}

}  // namespace hblsim::cli
