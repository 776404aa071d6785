// A store-and-forward Ethernet switch. Frames queue at their output, and until they have left they
// are charged to the buffer of the port that they came in by, which is what PFC protects.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "sim/core/packet.h"
#include "sim/fabric/params.h"
#include "sim/probes/log.h"

namespace hblsim {

struct SwitchCounters {
  std::uint64_t forwarded_frames = 0;
  std::uint64_t buffer_drops = 0;
  std::uint64_t checksum_drops = 0;
  std::uint64_t unknown_address_drops = 0;
  std::uint64_t ecn_marks = 0;
  std::uint64_t pauses_sent = 0;  // XOFF only
  std::uint64_t longest_queue_bytes = 0;
};

class Switch {
 public:
  // `log` must outlive the switch.
  Switch(const SwitchParams& params, double port_gbps, Log& log);
  ~Switch();

  // Adds a port, for the station with address `mac`. The port sends into `cable`, and the cable
  // delivers into the sink that is returned.
  FrameSink& connect(std::uint64_t mac, FrameSink& cable);

  // The station's link has gone down or come up, so both ends forget their pauses. Does nothing for
  // a station that is not here.
  void restart_flow_control(std::uint64_t mac);

  const SwitchCounters& counters() const { return counters_; }

 private:
  class Port;

  SwitchParams params_;
  double port_gbps_;
  Log& log_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Port>> ports_;  // by their stations' addresses
  SwitchCounters counters_;
};

}  // namespace hblsim
