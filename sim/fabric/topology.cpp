#include "sim/fabric/topology.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "sim/config/quantity.h"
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

double Topology::Wire::parse_rate(std::string_view text) {
  const auto rate = static_cast<double>(parse_quantity(text, Unit::kGbps));
  if (rate >= 0.1 && rate <= 1e4) return rate;
  throw std::invalid_argument(fmt::format("rate '{}' is outside 0.1 to 10000 Gb/s", text));
}

std::optional<PortId> Topology::cabled_to(PortId port) const {
  for (const Cable& cable : cables) {
    if (cable.a == port) return cable.b;
    if (cable.b == port) return cable.a;
  }
  return std::nullopt;
}

std::optional<unsigned> Topology::switch_at(PortId port) const {
  if (!sites.at(port.card).external(port.port)) return std::nullopt;
  if (has_switch) return cabled_to(port) ? std::nullopt : std::optional(0U);
  const auto found = std::ranges::find(accesses, port, &Access::port);
  return found == accesses.end() ? std::nullopt : std::optional(found->to);
}

bool Topology::joins(PortId a, PortId b) const {
  const std::optional<unsigned> from = switch_at(a);
  if (!from) return cabled_to(a) == b;
  const std::optional<unsigned> to = switch_at(b);
  if (!to || from == to) return to.has_value();
  const std::vector<unsigned> island = islands();
  return island[*from] == island[*to];
}

std::vector<unsigned> Topology::islands() const {
  std::vector<unsigned> parent(switch_count());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](unsigned n) {
    while (parent[n] != n) n = parent[n] = parent[parent[n]];
    return n;
  };
  for (const Trunk& trunk : trunks) {
    const unsigned joined = root(trunk.a);
    parent[root(trunk.b)] = joined;
  }
  for (unsigned n = 0; n < parent.size(); ++n) parent[n] = root(n);
  return parent;
}

std::vector<Topology::Access> Topology::all_accesses() const {
  if (!has_switch) return accesses;
  std::vector<std::uint32_t> cabled(sites.size());
  for (const Cable& cable : cables) {
    for (const PortId end : {cable.a, cable.b}) cabled.at(end.card) |= 1U << end.port;
  }
  std::vector<Access> all;
  for (const Site& site : sites) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      if (site.external(port) && (cabled[site.card] >> port & 1) == 0)
        all.push_back({{site.card, port}, 0});
    }
  }
  return all;
}

}  // namespace hblsim
