#include "sim/fabric/cluster.h"

#include <stdexcept>
#include <utility>

#include "sim/card.h"
#include "sim/port/port.h"

namespace hblsim {

using formats::regs::kPorts;
using formats::regs::PortCounters;

Cluster::Cluster(Topology topology, const CardParams& card_params, const FabricParams& params,
                 Log& log, Probes& probes, std::span<const Fault> faults, std::uint64_t seed)
    : topology_(std::move(topology)),
      card_params_(card_params),
      injector_(faults, seed, log, [this](PortId where, bool up) { set_link(where, up); }),
      network_(topology_, params, card_params.port_gbps, log, injector_, seed),
      wiring_by_port_(sites().size() * kPorts) {
  for (const Fault& fault : faults) {
    if (fault.card.value_or(0) < sites().size()) continue;
    throw std::invalid_argument(
        fmt::format("fault '{}': the topology has cards 0 to {}", fault.spec, sites().size() - 1));
  }
  if (!faults.empty()) probes.add(injector_);

  for (const Site& site : sites()) {
    cards_.push_back(std::make_unique<Card>(sc_core::sc_gen_unique_name("card"), site.card,
                                            card_params, log, probes));
    injector_.attach(site.card, *cards_.back());
  }

  for (const Topology::Cable& cable : topology_.cables) {
    if (cable.a == cable.b) {
      Link& link = add_wiring(params, {cable.a}, cable.wire).link;
      link.b.attach(plug(cable.a, link.a));
    } else {
      Link& link = add_wiring(params, {cable.a, cable.b}, cable.wire).link;
      link.a.attach(plug(cable.a, link.a));
      link.b.attach(plug(cable.b, link.b));
    }
  }

  for (const auto& [where, to, wire] : topology_.all_accesses()) {
    Link& link = add_wiring(params, {where}, wire).link;
    link.a.attach(plug(where, link.a));
    link.b.attach(network_.connect(to, port_mac(where.card, where.port), link.b, to_string(where),
                                   wire.gbps.value_or(card_params.port_gbps)));
  }
}

Cluster::~Cluster() = default;

Cluster::Wiring& Cluster::add_wiring(const FabricParams& params, const std::vector<PortId>& ends,
                                     const Topology::Wire& wire) {
  if (wire.gbps > card_params_.port_gbps) {
    throw std::invalid_argument(
        fmt::format("the cable at {} has a rate of {} Gb/s, and may not be faster than "
                    "port.rate_gbps, which is {}",
                    to_string(ends.front()), *wire.gbps, card_params_.port_gbps));
  }
  bool external = false;
  for (const PortId end : ends) {
    external |= sites().at(end.card).external(end.port);
    if (wire.gbps) card(end.card).core(end.port).mac.set_rate(*wire.gbps);
  }
  Wiring& wiring = wirings_.emplace_back(
      wire.latency.value_or(external ? params.external_latency : params.internal_latency), ends);
  for (const PortId end : ends) wiring_at(end) = &wiring;
  return wiring;
}

FrameSink& Cluster::plug(PortId where, FrameSink& cable) {
  return card(where.card).connect(where.port, injector_.intercept(where, cable));
}

const PortCounters& Cluster::counters(PortId where) const {
  return cards_.at(where.card)->counters(where.port);
}

std::uint64_t Cluster::total(std::uint64_t PortCounters::*counter) const {
  std::uint64_t sum = 0;
  for (const auto& each : cards_) {
    for (unsigned port = 0; port < kPorts; ++port) sum += each->counters(port).*counter;
  }
  return sum;
}

void Cluster::set_link(PortId where, bool up) {
  Wiring* wiring = wiring_at(where);
  if (wiring == nullptr || (up && wiring->cuts == 0)) return;
  const bool changes = up ? --wiring->cuts == 0 : wiring->cuts++ == 0;
  if (!changes) return;
  for (const PortId end : wiring->ends) {
    card(end.card).set_link(end.port, up);
    network_.restart_flow_control(port_mac(end.card, end.port));
  }
}

}  // namespace hblsim
