#include "cli/fabric_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

namespace hblsim::cli {
namespace {

using Json = nlohmann::ordered_json;

double per_ns(double sum, Time active) { return active == Time{0} ? 0 : sum / to_ns(active); }

template <class T>
T sum(const SwitchPort& port, T QueueFigures::*figure) {
  T total{};
  for (unsigned n = 0; n < port.classes(); ++n) total += port.figures(n).*figure;
  return total;
}

template <class T>
T most(const SwitchPort& port, T QueueFigures::*figure) {
  T found{};
  for (unsigned n = 0; n < port.classes(); ++n) found = std::max(found, port.figures(n).*figure);
  return found;
}

// Frames that are sent after the last completion lie outside the active time.
double utilisation(const SwitchPort& port, std::uint64_t QueueFigures::*bytes, Time active) {
  return std::min(per_ns(to_ns(transfer_time(sum(port, bytes), port.gbps())), active), 1.0);
}

// Those that did anything.
Json queues(const SwitchPort& port, Time active) {
  Json list = Json::array();
  for (unsigned n = 0; n < port.classes(); ++n) {
    const QueueFigures queue = port.figures(n);
    if (queue.longest_bytes + queue.drops == 0) continue;
    list.push_back({{"class", n},
                    {"frames", queue.frames},
                    {"wire_bytes", queue.wire_bytes},
                    {"mean_bytes", per_ns(queue.byte_ns, active)},
                    {"longest_bytes", queue.longest_bytes},
                    {"ecn_marks", queue.ecn_marks},
                    {"drops", queue.drops},
                    {"pauses", queue.pauses_received},
                    {"paused_ns", to_ns(queue.paused)}});
  }
  return list;
}

Json link_from_switch(const SwitchPort& port, Time active) {
  return {{"name", port.name()},
          {"from", port.owner().name()},
          {"to", port.peer_name()},
          {"rate_gbps", port.gbps()},
          {"utilisation", utilisation(port, &QueueFigures::wire_bytes, active)},
          {"pauses", sum(port, &QueueFigures::pauses_received)},
          {"paused_ns", to_ns(most(port, &QueueFigures::paused))},
          {"longest_queue_bytes", most(port, &QueueFigures::longest_bytes)},
          {"queues", queues(port, active)}};
}

Json link_from_card(const SwitchPort& port, Time active) {
  return {{"name", fmt::format("{} > {}", port.peer_name(), port.owner().name())},
          {"from", port.peer_name()},
          {"to", port.owner().name()},
          {"rate_gbps", port.gbps()},
          {"utilisation", utilisation(port, &QueueFigures::received_wire_bytes, active)},
          {"pauses", sum(port, &QueueFigures::pauses_sent)},
          {"paused_ns", to_ns(most(port, &QueueFigures::pausing))}};
}

// The hops from each switch to the nearest that has a card.
std::vector<unsigned> tiers(const std::deque<Switch>& switches) {
  std::vector<unsigned> tier(switches.size());
  std::vector<bool> seen(switches.size());
  std::vector<unsigned> order;
  const auto reach = [&](unsigned index, unsigned hops) {
    if (seen[index]) return;
    seen[index] = true;
    tier[index] = hops;
    order.push_back(index);
  };
  for (const Switch& each : switches) {
    for (const auto& port : each.ports()) {
      if (port->far_end() == nullptr) reach(each.index(), 0);
    }
  }
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const auto& port : switches[order[i]].ports()) {
      if (port->far_end() != nullptr) reach(port->far_end()->owner().index(), tier[order[i]] + 1);
    }
  }
  return tier;
}

}  // namespace

void add_fabric(Json& report, const Network& network, Time active) {
  const SwitchCounters& counters = network.counters();
  report["switch"] = {{"forwarded_frames", counters.forwarded_frames},
                      {"buffer_drops", counters.buffer_drops},
                      {"checksum_drops", counters.checksum_drops},
                      {"unknown_address_drops", counters.unknown_address_drops},
                      {"ecn_marks", counters.ecn_marks},
                      {"pauses_sent", counters.pauses_sent},
                      {"longest_queue_bytes", counters.longest_queue_bytes},
                      {"link_down_drops", counters.link_down_drops},
                      {"no_route_drops", counters.no_route_drops}};
  if (const auto& deadlock = network.deadlock()) {
    report["deadlock"] = {{"found_at_ns", to_ns(deadlock->found_at)},
                          {"class", deadlock->traffic_class},
                          {"switches", deadlock->switches}};
  }
  Json switches = Json::array();
  Json links = Json::array();
  const std::vector<unsigned> tier = tiers(network.switches());
  for (const Switch& each : network.switches()) {
    switches.push_back({{"name", each.name()}, {"tier", tier[each.index()]}});
    for (const auto& port : each.ports()) {
      const bool to_card = port->far_end() == nullptr;
      const std::uint64_t bytes =
          sum(*port, &QueueFigures::wire_bytes) + sum(*port, &QueueFigures::received_wire_bytes);
      if (to_card && bytes == 0) continue;
      links.push_back(link_from_switch(*port, active));
      if (to_card) links.push_back(link_from_card(*port, active));
    }
  }
  report["switches"] = std::move(switches);
  report["links"] = std::move(links);
}

std::string fabric_summary(const Network& network, Time active) {
  const SwitchPort* busiest = nullptr;
  double load = 0;
  for (const Switch& each : network.switches()) {
    for (const auto& port : each.ports()) {
      const double share = utilisation(*port, &QueueFigures::wire_bytes, active);
      if (port->far_end() == nullptr || share <= load) continue;
      load = share;
      busiest = port.get();
    }
  }
  if (busiest == nullptr) return "";
  const SwitchCounters& counters = network.counters();
  return fmt::format(
      "hblsim: the busiest trunk is {}, at {:.0f}%; the switches sent {} pauses, marked {} "
      "frames and dropped {}\n",
      busiest->name(), 100 * load, counters.pauses_sent, counters.ecn_marks,
      counters.buffer_drops + counters.checksum_drops + counters.unknown_address_drops +
          counters.link_down_drops + counters.no_route_drops);
}

}  // namespace hblsim::cli
