#include "testbench/workload/routes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "sim/fabric/server_wiring.h"

namespace hblsim::workload {
namespace {

constexpr std::uint32_t kRingEntries = 16;

}  // namespace

Routes::Routes(const Graph& graph, collectives::Algorithm algorithm, const Topology& topology,
               const ChipFacts& chip)
    : graph_(graph),
      algorithm_(algorithm),
      switched_(topology.sites.size()),
      traffic_{.chip = &chip, .phases = {{}}},
      qps_(graph.ranks) {
  survey(topology);
  for (unsigned card = 0; card < graph.ranks; ++card) {
    traffic_.buffers.push_back({.card = card,
                                .memory = stress::Memory::kDevice,
                                .address = stress::slot_address(chip, stress::Memory::kDevice, 0),
                                .bytes = kBufferBytes,
                                .key = (card + 1) << 8});
  }

  std::set<std::tuple<Id, collectives::Kind, unsigned>> placed;
  for (Id id = 0; id < graph.operations.size(); ++id) {
    const Operation& operation = graph.operations[id];
    if (operation.type == Operation::Type::kFlow) join(operation.rank, operation.destination, id);
    if (operation.type != Operation::Type::kCollective ||
        !placed.emplace(operation.lane, operation.kind, operation.rank).second) {
      continue;
    }
    const auto [schedule, cards] = place(operation);
    for (unsigned rank = 0; rank < cards.size(); ++rank) {
      for (const unsigned peer : schedule.peers(rank)) join(cards[rank], cards[peer], id);
    }
  }
}

// A server is known by its lowest card. Those of next have no cables to tell it by.
void Routes::survey(const Topology& topology) {
  for (const Site& site : topology.sites) {
    servers_.push_back(site.card - (traffic_.on_next() ? site.card % kCardsInServer : 0));
  }
  for (const Topology::Cable& cable : topology.cables) {
    for (const auto& [near, far] : {std::pair{cable.a, cable.b}, {cable.b, cable.a}}) {
      cables_[key(near.card, far.card)].emplace_back(near.port, far.port);
      if (!topology.sites[near.card].external(near.port))
        servers_[near.card] = std::min(servers_[near.card], far.card);
    }
  }
  const std::vector<unsigned> islands = topology.islands();
  for (const Topology::Access& access : topology.all_accesses()) {
    switched_[access.port.card].emplace_back(access.port.port, islands[access.to]);
  }
}

Placement Routes::place(const Operation& collective) const {
  std::vector<unsigned> cards = graph_.members(collective);
  const unsigned root =
      collective.kind == collectives::Kind::kBroadcast ? collective.rank : cards.front();
  std::ranges::sort(cards, {}, [&](unsigned card) {
    return std::tuple(servers_[card] != servers_[root], servers_[card], card != root, card);
  });
  std::vector<unsigned> servers(cards.size());
  std::ranges::transform(cards, servers.begin(), [&](unsigned card) { return servers_[card]; });
  return {collectives::Schedule({collective.kind, algorithm_, static_cast<unsigned>(cards.size()),
                                 collectives::group_size(servers), collective.bytes}),
          cards};
}

bool Routes::control_congestion(const std::string& law, const Topology& topology) {
  bool any = false;
  for (stress::End& end : traffic_.ends) {
    if (!topology.sites[end.card].external(end.port)) continue;
    end.cc = law;
    any = true;
  }
  return any;
}

void Routes::set_timeout(unsigned code) {
  for (stress::End& end : traffic_.ends) end.options.timeout = static_cast<std::uint8_t>(code);
}

void Routes::join(unsigned a, unsigned b, Id needed_by) {
  if (routes_.contains(key(a, b))) return;
  Ports ports;
  if (const auto cabled = cables_.find(key(a, b)); cabled != cables_.end()) {
    ports = cabled->second;
  } else {
    Ports unpaired = switched_[b];
    for (const auto& [near, island] : switched_[a]) {
      const auto far = std::ranges::find(unpaired, island, &Ports::value_type::second);
      if (far == unpaired.end()) continue;
      ports.emplace_back(near, far->first);
      unpaired.erase(far);
    }
  }
  if (ports.empty()) {
    throw std::invalid_argument(
        fmt::format("{} needs a way from card {} to card {}, but no cable or switch joins them",
                    graph_.describe(needed_by), a, b));
  }
  const auto first_end = static_cast<std::uint32_t>(traffic_.ends.size());
  const auto links = static_cast<std::uint32_t>(ports.size());
  routes_[key(a, b)] = {first_end, links};
  routes_[key(b, a)] = {first_end + 1, links};
  for (const auto& [near, far] : ports) {
    add_end({a, near});
    add_end({b, far});
  }
}

void Routes::add_end(PortId where) {
  const bool on_next = traffic_.on_next();
  const auto [found, fresh] =
      plans_.try_emplace(key(where.card, where.port), traffic_.ports.size());
  if (fresh) {
    traffic_.ports.push_back(
        {where.card,
         where.port,
         {.qps = 1,
          .max_entries = kRingEntries,
          .retry_limit = traffic_.max_retries(),
          .wq_address = stress::slot_address(*traffic_.chip, stress::Memory::kHost,
                                             stress::kBufferSlots + where.port)}});
    if (on_next) traffic_.phases[0].cqs.push_back({where.card, where.port, bench::Port::kCq});
  }
  // On next, the ports of a card share one range of numbers.
  std::uint32_t& numbers = traffic_.ports[found->second].options.qps;
  const std::uint32_t number = on_next ? ++qps_[where.card] : numbers;
  numbers = number + 1;
  traffic_.ends.push_back(
      {.card = where.card,
       .port = where.port,
       .options = {
           .entries = kRingEntries, .mtu_bytes = on_next ? 4096U : 8192U, .number = number}});
}

}  // namespace hblsim::workload
