// A store-and-forward Ethernet switch. Frames queue at their output, and until they have left they
// are charged to the buffer of the port that they came in by, which is what PFC protects.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/core/packet.h"
#include "sim/fabric/params.h"
#include "sim/probes/log.h"

namespace hblsim {

class FabricProbe;
class Resequencer;
class SwitchPort;

struct SwitchCounters {
  std::uint64_t forwarded_frames = 0;
  std::uint64_t buffer_drops = 0;
  std::uint64_t checksum_drops = 0;
  std::uint64_t unknown_address_drops = 0;
  std::uint64_t ecn_marks = 0;
  std::uint64_t pauses_sent = 0;  // XOFF only
  std::uint64_t longest_queue_bytes = 0;
  std::uint64_t link_down_drops = 0;  // sent into a trunk that has failed
  std::uint64_t no_route_drops = 0;
};

// What the switches of a run have in common.
class SwitchDomain {
 public:
  SwitchDomain(const SwitchParams& its_params, Log& its_log, std::uint64_t its_seed)
      : params(its_params), log(its_log), seed(its_seed) {}

  // The port that the station with this address is on; null if there is none.
  SwitchPort* find(std::uint64_t mac) const;
  void add(std::uint64_t mac, SwitchPort& port);

  const SwitchParams params;
  Log& log;
  const std::uint64_t seed;
  SwitchCounters counters;
  std::vector<FabricProbe*> probes;
  Resequencer* resequencer = nullptr;  // if frames are sprayed, and put back in order
  std::unordered_map<std::uint64_t, std::vector<SwitchPort*>> groups;  // members, by multicast MAC

 private:
  std::vector<SwitchPort*> of_cards_;  // by card and port
  std::unordered_map<std::uint64_t, SwitchPort*> of_others_;
};

class Switch {
 public:
  // One that stands alone. `log` must outlive the switch.
  Switch(const SwitchParams& params, double port_gbps, Log& log);
  // Number `index` of a network.
  Switch(std::shared_ptr<SwitchDomain> domain, double port_gbps, unsigned index, std::string name);
  ~Switch();
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;

  // Adds a port, for the station with address `mac`. The port sends into `cable`, and the cable
  // delivers into the sink that is returned.
  FrameSink& connect(std::uint64_t mac, FrameSink& cable);
  // A port whose station or far end the caller makes known.
  SwitchPort& add_port(FrameSink& cable, std::string peer_name, double gbps, unsigned number = 0);

  // The station's link has gone down or come up, so both ends forget their pauses. Does nothing for
  // a station that is not here.
  void restart_flow_control(std::uint64_t mac);

  // The equally good ways to another switch, once after each clear_routes().
  void set_route(const Switch& to, std::span<SwitchPort* const> ports);
  void clear_routes();

  // Of the whole network, if it is in one.
  const SwitchCounters& counters() const { return domain_->counters; }
  const std::string& name() const { return name_; }
  unsigned index() const { return index_; }
  const std::vector<std::unique_ptr<SwitchPort>>& ports() const { return ports_; }

 private:
  friend class SwitchPort;

  // A run of next_hops_.
  struct Route {
    std::uint32_t first = 0;
    std::uint32_t count = 0;
    std::uint32_t turn = 0;  // of spraying
  };

  // Null, and counted, if the frame cannot be delivered.
  SwitchPort* route(const Packet& packet);
  // The outputs that get a copy of a multicast frame.
  std::vector<SwitchPort*> replicate(const Packet& packet) const;
  std::size_t route_index(const Switch& to) const {
    return to.index_ < route_to_.size() ? route_to_[to.index_] : 0;
  }
  SwitchPort* spray(Route& route);
  std::uint64_t hash_flow(const Packet& packet) const;
  bool marks(std::uint64_t queue_bytes);
  // The most that one user may hold of the shared buffer now.
  std::uint64_t shared_limit() const;

  std::shared_ptr<SwitchDomain> domain_;
  double port_gbps_;
  unsigned index_;
  std::string name_;
  std::uint64_t salt_;
  std::uint64_t draws_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::vector<std::unique_ptr<SwitchPort>> ports_;

  std::vector<std::uint16_t> route_to_;  // by the far switch's index, into routes_
  std::vector<Route> routes_{1};         // the first leads nowhere
  std::vector<SwitchPort*> next_hops_;
};

}  // namespace hblsim
