#include "sim/fabric/network.h"

#include <algorithm>
#include <map>
#include <utility>

namespace hblsim {
namespace {

// How long a queue must stay paused before it is suspected. It bounds the cost of looking.
constexpr Time kWatchdogPeriod = std::chrono::microseconds(100);

}  // namespace

Network::Network(const Topology& topology, const FabricParams& params, double port_gbps, Log& log,
                 FaultInjector& injector, std::uint64_t seed)
    : domain_(std::make_shared<SwitchDomain>(params.ethernet_switch, log, seed)),
      resequencer_(domain_->params.resequence),
      has_stations_(topology.switch_count()) {
  if (!topology.trunks.empty()) observe(*this);
  if (domain_->params.spray && domain_->params.resequence != Time{0}) {
    domain_->resequencer = &resequencer_;
  }
  for (unsigned n = 0; n < topology.switch_count(); ++n) {
    switches_.emplace_back(domain_, port_gbps, n, topology.switch_name(n));
  }

  std::map<std::pair<unsigned, unsigned>, unsigned> between;
  for (const Topology::Trunk& plan : topology.trunks) {
    const unsigned number = between[std::minmax(plan.a, plan.b)]++;
    const auto set_link = [this, index = trunks_.size()](bool up) { set_trunk(index, up); };
    Trunk& trunk = trunks_.emplace_back(plan.wire.latency.value_or(params.trunk_latency));
    const auto plug = [&](Switch& near, const Switch& far, Link::End& end) -> SwitchPort& {
      FrameSink& cable = injector.intercept(near.name(), far.name(), number, end, set_link);
      SwitchPort& port =
          near.add_port(cable, far.name(), plan.wire.gbps.value_or(port_gbps), number);
      end.attach(port);
      return port;
    };
    SwitchPort& a = plug(switches_.at(plan.a), switches_.at(plan.b), trunk.link.a);
    SwitchPort& b = plug(switches_.at(plan.b), switches_.at(plan.a), trunk.link.b);
    a.set_far_end(b);
    b.set_far_end(a);
    trunk.end = &a;
  }
  injector.check_trunks();
  reroute();
}

FrameSink& Network::connect(unsigned to, std::uint64_t mac, FrameSink& cable,
                            std::string station_name, double gbps) {
  SwitchPort& port = switches_.at(to).add_port(cable, std::move(station_name), gbps);
  domain_->add(mac, port);
  if (!has_stations_[to]) route_to(switches_[to]);
  has_stations_[to] = true;
  return port;
}

void Network::restart_flow_control(std::uint64_t mac) {
  if (SwitchPort* port = domain_->find(mac)) port->restart_flow_control();
}

void Network::set_trunk(std::size_t index, bool up) {
  Trunk& trunk = trunks_.at(index);
  if (up && trunk.cuts == 0) return;
  if (up ? --trunk.cuts != 0 : trunk.cuts++ != 0) return;
  trunk.end->set_up(up);
  trunk.end->far_end()->set_up(up);
  reroute_.schedule_by(now() + domain_->params.reroute);
}

// All switches change at once, so no frame meets a loop.
void Network::reroute() {
  neighbours_.assign(switches_.size(), {});
  for (Switch& each : switches_) {
    each.clear_routes();
    for (const auto& port : each.ports()) {
      if (port->far_end() == nullptr || !port->up()) continue;
      neighbours_[each.index()].push_back({port->far_end()->owner().index(), port.get()});
    }
  }
  for (Switch& each : switches_) {
    if (has_stations_[each.index()]) route_to(each);
  }
}

// Breadth first from the target. Each switch takes all its trunks that lead one hop nearer.
void Network::route_to(Switch& target) {
  constexpr unsigned kUnreached = ~0U;
  std::vector<unsigned> hops(switches_.size(), kUnreached);
  std::vector<unsigned> order{target.index()};
  std::vector<SwitchPort*> nearer;
  hops[target.index()] = 0;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const unsigned here = order[i];
    nearer.clear();
    for (const auto& [there, port] : neighbours_[here]) {
      if (hops[there] < hops[here]) nearer.push_back(port);
      if (hops[there] != kUnreached) continue;
      hops[there] = hops[here] + 1;
      order.push_back(there);
    }
    if (i != 0) switches_[here].set_route(target, nearer);
  }
}

void Network::paused(const SwitchPort& port, unsigned /*traffic_class*/, bool on, Time at) {
  if (port.far_end() == nullptr) return;
  on ? ++paused_queues_ : --paused_queues_;
  if (paused_queues_ == 0) watchdog_.cancel();
  if (!on || deadlock_) return;
  frames_at_last_look_ = 0;
  watchdog_.schedule_by(at + kWatchdogPeriod);
}

void Network::look_for_deadlock() {
  deadlock_ = find_deadlock(switches_, now() - kWatchdogPeriod);
  if (deadlock_) return domain_->log.warn("switch.deadlock", deadlock_->describe());
  // Once all stands still it stops, or the run could never end.
  const std::uint64_t frames = counters().forwarded_frames;
  if (std::exchange(frames_at_last_look_, frames) != frames) {
    watchdog_.schedule_by(now() + kWatchdogPeriod);
  }
}

}  // namespace hblsim
