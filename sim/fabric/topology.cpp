#include "sim/fabric/topology.h"

#include <fmt/core.h>

#include <stdexcept>

#include "sim/fabric/server_wiring.h"

namespace hblsim {

Topology Topology::pair(const ChipFacts& chip) {
  const std::uint32_t external = server_external_ports(chip, 0);
  Topology topology{.sites = {{0, 0, external}, {1, 1, external}}};
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    if (!topology.sites[0].external(port)) topology.cables.push_back({{0, port}, {1, port}});
  }
  return topology;
}

Topology Topology::loopback(const ChipFacts& chip) {
  Topology topology{.sites = {{0, 0, server_external_ports(chip, 0)}}};
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    topology.cables.push_back({{0, port}, {0, port}});
  }
  return topology;
}

Topology Topology::servers(const ChipFacts& chip, std::size_t count) {
  constexpr unsigned kMaxServers = kMaxCards / kCardsInServer;
  if (count < 1 || count > kMaxServers) {
    throw std::invalid_argument(fmt::format("a run takes 1 to {} servers ({} cards), not {}",
                                            kMaxServers, kMaxCards, count));
  }
  Topology topology;
  for (unsigned first = 0; first < count * kCardsInServer; first += kCardsInServer) {
    for (unsigned id = 0; id < kCardsInServer; ++id) {
      topology.sites.push_back({first + id, id, server_external_ports(chip, id)});
    }
    for (const Bundle& bundle : server_wiring(chip)) {
      for (unsigned i = 0; i < bundle.ports.size(); ++i) {
        topology.cables.push_back({{first + bundle.module_id, bundle.ports[i]},
                                   {first + bundle.peer_module_id, bundle.peer_ports[i]}});
      }
    }
  }
  return topology;
}

}  // namespace hblsim
