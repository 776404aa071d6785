#include "analysis/utilisation.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "sim/card.h"
#include "sim/fabric/cluster.h"
#include "sim/port/port.h"

namespace hblsim {

using formats::regs::kPorts;

namespace {

Load load_at(std::string_view resource, unsigned card, std::optional<unsigned> port) {
  return {resource, port ? to_string(PortId{card, *port}) : fmt::format("hbl_{}", card), card,
          port};
}

}  // namespace

Utilisation::Utilisation(Cluster& cluster, const CardParams& params, Probes& probes)
    : network_(cluster.network()),
      topology_(cluster.topology()),
      params_(params),
      cards_(cluster.sites().size()) {
  for (unsigned number = 0; number < cards_.size(); ++number) {
    CardState& card = cards_[number];
    Bus& bus = cluster.card(number).core(0).services.card.bus;
    card.meters = {{"pcie_to_host", &bus.pcie().to_host()},
                   {"pcie_from_host", &bus.pcie().from_host()},
                   {"hbm", &bus.hbm().channels()}};
    for (unsigned port = 0; port < kPorts; ++port) {
      const nic::PortServices& core = cluster.card(number).core(port).services;
      PortState& state = card.ports.emplace_back();
      state.counters = &core.counters;
      for (const auto& meter : core.meters) state.meters.push_back({meter.name, meter.resource});
    }
  }
  probes.add(*this);
  probes.follow_paths(*this);
}

void Utilisation::read_meters(PortId where) {
  PortState& port = state_of(where);
  for (Meter& meter : cards_[where.card].meters) meter.last = meter.resource->busy();
  for (Meter& meter : port.meters) meter.last = meter.resource->busy();
  port.last = {port.counters->context_hits, port.counters->context_misses, port.counters->tlb_hits,
               port.counters->tlb_misses};
}

void Utilisation::posted(PortId /*where*/, Time /*at*/) {
  if (std::exchange(began_, true)) return;
  for (unsigned card = 0; card < cards_.size(); ++card) {
    for (unsigned number = 0; number < kPorts; ++number) {
      read_meters({card, number});
      PortState& port = state_of({card, number});
      for (Meter& meter : port.meters) meter.first = meter.last;
      port.first = port.last;
    }
    for (Meter& meter : cards_[card].meters) meter.first = meter.last;
  }
}

void Utilisation::fetched(PortId where, std::uint32_t qpn, Entries /*entries*/, Time asked,
                          Time at) {
  Turns& turns = state_of(where).turns[qpn];
  turns = {turns.length + (at - asked), at};
}

void Utilisation::wqe(PortId where, std::uint32_t qpn, std::uint32_t /*index*/, Raw /*swqe*/,
                      Time at) {
  Turns& turns = state_of(where).turns[qpn];
  turns = {turns.length + (at - turns.counted_until), at};
}

void Utilisation::sent(PortId where, const Packet& packet, Time at) {
  if (!packet.is_request()) read_meters(where);
  if (!packet.carries_data()) return;
  const Time onto_wire =
      at - params_.mac.latency - transfer_time(packet.wire_bytes(), params_.port_gbps);
  const double held_ns = to_ns(onto_wire - packet.journey.built);
  PortState& port = state_of(where);
  port.tx_slices_ns += held_ns;
  port.tx_buffer_byte_ns += held_ns * packet.payload_bytes;
}

// A packet that finds no slice free gets the one that ends first.
void Utilisation::executed(PortId where, const Packet& packet, Time at) {
  PortState& port = state_of(where);
  Time taken = packet.journey.arrived;
  if (port.rx_slices_freed.size() == params_.rx.slices) {
    taken = std::max(taken, port.rx_slices_freed.pop());
  }
  port.rx_slices_freed.push(at);
  port.rx_slices_ns += to_ns(at - taken);
}

void Utilisation::retired(PortId where, std::uint32_t /*qpn*/, std::uint32_t /*index*/,
                          Time /*at*/) {
  read_meters(where);
}

void Utilisation::cqe(PortId where, unsigned /*cq*/, Raw /*entry*/, Time /*at*/) {
  read_meters(where);
}

void Utilisation::closed(PortId where, std::uint32_t qpn) {
  PortState& port = state_of(where);
  const auto turns = port.turns.extract(qpn);
  if (turns.empty()) return;
  port.closed_turns += turns.mapped().length;
  port.busiest_closed_qp = std::max(port.busiest_closed_qp, turns.mapped().length);
}

std::vector<double> Utilisation::windows_full_ns(const PortState& port) const {
  double busiest_qp_ns = to_ns(port.busiest_closed_qp);
  double turns_ns = to_ns(port.closed_turns);
  for (const auto& qp : port.turns) {
    busiest_qp_ns = std::max(busiest_qp_ns, to_ns(qp.second.length));
    turns_ns += to_ns(qp.second.length);
  }
  return {port.rx_slices_ns / params_.rx.slices,
          port.tx_buffer_byte_ns / static_cast<double>(params_.tx.buffer_bytes),
          port.tx_slices_ns / params_.tx.slices, turns_ns / params_.scheduler.turns, busiest_qp_ns};
}

std::vector<Load> Utilisation::loads(Time active_time, CpuTime& cpu_time) const {
  std::vector<Load> all;
  if (active_time == Time{0}) return all;
  const auto add = [&](Load load, double busy_ns) {
    if (std::ranges::count(kWindows, load.resource) != 0) load.kind = Load::Kind::kWindow;
    // A last booking may reach a little past the last completion.
    load.utilisation = std::min(busy_ns / to_ns(active_time), 1.0);
    if (busy_ns > 0) all.push_back(load);
  };
  const auto add_meters = [&](const std::vector<Meter>& meters, unsigned card,
                              std::optional<unsigned> port) {
    for (const Meter& meter : meters) {
      if (meter.last != meter.first)
        add(load_at(meter.name, card, port), to_ns(meter.last - meter.first));
    }
  };
  for (unsigned card = 0; card < cards_.size(); ++card) {
    add_meters(cards_[card].meters, card, std::nullopt);
    for (unsigned port = 0; port < kPorts; ++port) {
      add_meters(cards_[card].ports[port].meters, card, port);
      const auto full_ns = windows_full_ns(cards_[card].ports[port]);
      for (std::size_t i = 0; i < full_ns.size(); ++i) {
        if (full_ns[i] > 0) add(load_at(kWindows[i], card, port), full_ns[i]);
      }
    }
  }
  std::map<std::string, std::optional<unsigned>> card_of_peer;
  for (const Topology::Access& access : topology_.all_accesses())
    card_of_peer[to_string(access.port)] = access.port.card;
  for (const Switch& each : network_.switches()) {
    for (const auto& port : each.ports()) {
      std::uint64_t bytes = 0;
      for (unsigned n = 0; n < port->classes(); ++n) bytes += port->figures(n).wire_bytes;
      if (bytes == 0) continue;
      add({port->far_end() != nullptr ? "trunk" : "switch_port", port->name(),
           card_of_peer[port->peer_name()]},
          to_ns(transfer_time(bytes, port->gbps())));
    }
  }
  for (const auto& [number, thread] : cpu_time.threads()) {
    add({"cpu", fmt::format("rank {}", thread.rank), thread.card}, to_ns(thread.settled));
  }
  std::ranges::stable_sort(all, std::greater<>(), &Load::utilisation);
  return all;
}

std::optional<double> Utilisation::hit_rate(std::uint64_t Lookups::*hits,
                                            std::uint64_t Lookups::*misses) const {
  std::uint64_t hit = 0;
  std::uint64_t missed = 0;
  for (const CardState& card : cards_) {
    for (const PortState& port : card.ports) {
      hit += port.last.*hits - port.first.*hits;
      missed += port.last.*misses - port.first.*misses;
    }
  }
  if (hit + missed == 0) return std::nullopt;
  return static_cast<double>(hit) / static_cast<double>(hit + missed);
}

std::optional<double> Utilisation::context_hit_rate() const {
  return hit_rate(&Lookups::context_hits, &Lookups::context_misses);
}

std::optional<double> Utilisation::tlb_hit_rate() const {
  return hit_rate(&Lookups::tlb_hits, &Lookups::tlb_misses);
}

}  // namespace hblsim
