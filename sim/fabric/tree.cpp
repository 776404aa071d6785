// Leaf-spine and fat-tree fabrics.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "sim/fabric/topology.h"

namespace hblsim {
namespace {

std::size_t groups_of(std::size_t items, std::size_t size) { return (items + size - 1) / size; }

// Of a leaf that has all its cards. One with fewer gets as many.
std::size_t count_uplinks(std::size_t downlinks, const TreeParams& size, double port_gbps) {
  const double trunk_gbps = size.trunk_gbps != 0 ? size.trunk_gbps : port_gbps;
  const double exact =
      static_cast<double>(downlinks) * port_gbps / size.oversubscription / trunk_gbps;
  const double whole = std::max(std::round(exact), 1.0);
  if (std::abs(exact / whole - 1) < 1e-3) return static_cast<std::size_t>(whole);
  throw std::invalid_argument(fmt::format(
      "a leaf with {} ports of {} Gb/s and fabric.oversubscription={} needs {:.4g} uplinks of {} "
      "Gb/s, which is no whole number; try fabric.oversubscription={:.4g}, or another "
      "fabric.trunk_gbps",
      downlinks, port_gbps, size.oversubscription, exact, trunk_gbps,
      size.oversubscription * exact / whole));
}

// Puts the ports of the one switch on leaves. Returns the most that a card has there.
std::size_t fill_leaves(Topology& topology, const TreeParams& size) {
  std::vector<std::size_t> taken(topology.sites.size());
  for (const Topology::Access& access : topology.all_accesses()) {
    const unsigned card = access.port.card;
    if (taken[card] == size.card_ports && size.card_ports != 0) continue;
    ++taken[card];
    topology.accesses.push_back({access.port, card / size.leaf_cards});
  }
  const std::size_t most = std::ranges::max(taken);
  if (most == 0) throw std::invalid_argument("no external port is free for it");
  if (most < size.card_ports) {
    throw std::invalid_argument(
        fmt::format("fabric.card_ports is {}, but no card has more than {} free external ports",
                    size.card_ports, most));
  }
  return most;
}

}  // namespace

void Topology::add_tree(unsigned tiers, const TreeParams& size, double port_gbps) {
  if (!has_switch) {
    throw std::invalid_argument("the topology file has its own 'switches', or 'switch = false'");
  }
  if (tiers == 1) return;
  const std::size_t uplinks =
      count_uplinks(fill_leaves(*this, size) * size.leaf_cards, size, port_gbps);
  const std::size_t pod_spines = size.spines != 0 ? size.spines : uplinks;
  if (uplinks % pod_spines != 0) {
    throw std::invalid_argument(
        fmt::format("fabric.spines ({}) must divide a leaf's {} uplinks", pod_spines, uplinks));
  }

  // A leaf-spine is one pod. In a fat tree, spine s of every pod goes to the cores of plane s, and
  // has as many cables up as down.
  const std::size_t leaves = groups_of(sites.size(), size.leaf_cards);
  const std::size_t pod_leaves = tiers == 2 ? leaves : size.pod_leaves;
  const std::size_t spines = groups_of(leaves, pod_leaves) * pod_spines;
  const std::size_t plane_cores = tiers == 2 ? 0 : pod_leaves;
  const std::size_t cores = plane_cores * pod_spines;
  const std::size_t parallel = uplinks / pod_spines;
  const std::size_t trunk_count = leaves * uplinks + spines * plane_cores * parallel;
  if (leaves + spines + cores > kMaxSwitches || trunk_count > kMaxTrunks) {
    throw std::invalid_argument(fmt::format(
        "it would have {} switches and {} cables between them, and a run takes {} and {}; raise "
        "fabric.trunk_gbps, or lower fabric.spines or fabric.card_ports",
        leaves + spines + cores, trunk_count, kMaxSwitches, kMaxTrunks));
  }

  has_switch = false;
  for (const auto& [name, count] :
       {std::pair{"leaf", leaves}, {"spine", spines}, {"core", cores}}) {
    for (std::size_t n = 0; n < count; ++n) switches.push_back(name + std::to_string(n));
  }
  const Wire wire{size.trunk_gbps != 0 ? std::optional(size.trunk_gbps) : std::nullopt};
  const auto join = [&](std::size_t lower, std::size_t first_upper, std::size_t uppers) {
    for (std::size_t upper = first_upper; upper < first_upper + uppers; ++upper) {
      trunks.insert(trunks.end(), parallel,
                    {static_cast<unsigned>(lower), static_cast<unsigned>(upper), wire});
    }
  };
  for (std::size_t leaf = 0; leaf < leaves; ++leaf) {
    join(leaf, leaves + leaf / pod_leaves * pod_spines, pod_spines);
  }
  for (std::size_t spine = 0; spine < spines; ++spine) {
    join(leaves + spine, leaves + spines + spine % pod_spines * plane_cores, plane_cores);
  }
}

}  // namespace hblsim
