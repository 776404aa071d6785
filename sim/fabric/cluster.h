// The cards of a topology, cabled together.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "sim/config/card_params.h"
#include "sim/fabric/fault_injector.h"
#include "sim/fabric/link.h"
#include "sim/fabric/network.h"
#include "sim/fabric/params.h"
#include "sim/fabric/topology.h"

namespace hblsim {

// Build it during elaboration. The cards' TLM sockets are left for a kernel or a test bench.
class Cluster {
 public:
  // `card_params`, `log` and `probes` must outlive the cluster. Throws std::invalid_argument for a
  // fault on a card or trunk that is not there, and for a cable that is faster than its port.
  Cluster(Topology topology, const CardParams& card_params, const FabricParams& params, Log& log,
          Probes& probes, std::span<const Fault> faults = {}, std::uint64_t seed = 0);
  ~Cluster();

  const Topology& topology() const { return topology_; }
  const std::vector<Site>& sites() const { return topology_.sites; }
  Card& card(unsigned index) { return *cards_.at(index); }
  const formats::regs::PortCounters& counters(PortId where) const;
  // One counter, over all ports of all cards.
  std::uint64_t total(std::uint64_t formats::regs::PortCounters::*counter) const;
  const Network& network() const { return network_; }
  // Over all switches.
  const SwitchCounters& switch_counters() const { return network_.counters(); }
  std::vector<FaultCount> fault_counts() const { return injector_.counts(); }

  // Cuts or restores the cable at a port. Cuts add up: each needs its own restoring.
  void set_link(PortId where, bool up);

 private:
  struct Wiring {
    Wiring(Time latency, std::vector<PortId> card_ends)
        : link(latency), ends(std::move(card_ends)) {}

    Link link;
    std::vector<PortId> ends;
    unsigned cuts = 0;
  };

  Wiring& add_wiring(const FabricParams& params, const std::vector<PortId>& ends,
                     const Topology::Wire& wire);
  FrameSink& plug(PortId where, FrameSink& cable);
  Wiring*& wiring_at(PortId where) {
    return wiring_by_port_.at(where.card * formats::regs::kPorts + where.port);
  }

  Topology topology_;
  const CardParams& card_params_;
  FaultInjector injector_;
  Network network_;
  std::deque<Wiring> wirings_;
  std::vector<Wiring*> wiring_by_port_;
  std::vector<std::unique_ptr<Card>> cards_;
};

}  // namespace hblsim
