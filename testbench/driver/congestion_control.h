#pragma once

#include <cstdint>
#include <map>

#include "congestion/gaudi_flow.h"
#include "testbench/driver/port.h"

namespace hblsim::bench {

// The software that a Gaudi's port needs for congestion control. It answers each entry of the
// congestion queue as it arrives, as a thread that polls would.
class CongestionControl {
 public:
  explicit CongestionControl(Port& port);
  CongestionControl(const CongestionControl&) = delete;
  CongestionControl& operator=(const CongestionControl&) = delete;

  // The QP must be valid, and measure its round trips.
  void add(std::uint32_t qpn, congestion::GaudiFlow flow);

 private:
  void read_entries();
  void send_changes(congestion::GaudiFlow& flow);

  Port& port_;
  RingReader queue_;
  unsigned fifo_;
  std::map<std::uint32_t, congestion::GaudiFlow> flows_;
};

}  // namespace hblsim::bench
