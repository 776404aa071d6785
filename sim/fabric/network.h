// The switches of a topology and the trunks between them, with the routes that follow from those.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "sim/core/timed_event.h"
#include "sim/fabric/deadlock.h"
#include "sim/fabric/fabric_probe.h"
#include "sim/fabric/fault_injector.h"
#include "sim/fabric/link.h"
#include "sim/fabric/resequencer.h"
#include "sim/fabric/switch_port.h"
#include "sim/fabric/topology.h"

namespace hblsim {

class Network : private FabricProbe {
 public:
  // Throws std::invalid_argument for a fault on a trunk that is not there.
  Network(const Topology& topology, const FabricParams& params, double port_gbps, Log& log,
          FaultInjector& injector, std::uint64_t seed);

  // As Switch::connect(), at switch `to`.
  FrameSink& connect(unsigned to, std::uint64_t mac, FrameSink& cable, std::string station_name,
                     double gbps);
  void restart_flow_control(std::uint64_t mac);

  // Cuts or restores a trunk, by its place in the topology. Cuts add up.
  void set_trunk(std::size_t index, bool up);

  // `probe` must outlive the run.
  void observe(FabricProbe& probe) const { domain_->probes.push_back(&probe); }

  // Their ports have the figures of each link and queue, at any time in the run.
  const std::deque<Switch>& switches() const { return switches_; }
  const SwitchCounters& counters() const { return domain_->counters; }
  // The first one that formed.
  const std::optional<Deadlock>& deadlock() const { return deadlock_; }

 private:
  struct Trunk {
    explicit Trunk(Time latency) : link(latency) {}

    Link link;
    SwitchPort* end = nullptr;
    unsigned cuts = 0;
  };

  void route_to(Switch& target);
  void reroute();
  void paused(const SwitchPort& port, unsigned traffic_class, bool on, Time at) override;
  void look_for_deadlock();

  std::shared_ptr<SwitchDomain> domain_;
  Resequencer resequencer_;
  std::deque<Switch> switches_;
  std::deque<Trunk> trunks_;
  std::vector<bool> has_stations_;  // by switch

  // What the routes take to be working, by switch.
  struct Neighbour {
    unsigned index;
    SwitchPort* port;
  };
  std::vector<std::vector<Neighbour>> neighbours_;
  TimedEvent reroute_{[this] { reroute(); }};

  std::size_t paused_queues_ = 0;  // of trunks
  std::uint64_t frames_at_last_look_ = 0;
  std::optional<Deadlock> deadlock_;
  TimedEvent watchdog_{[this] { look_for_deadlock(); }};
};

}  // namespace hblsim
