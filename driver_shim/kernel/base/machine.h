// What the drivers of all cards share.
#pragma once

#include <vector>

#include "driver_shim/kernel/base/driver_facts.h"
#include "driver_shim/kernel/base/host_memory.h"
#include "driver_shim/kernel/base/resource_tracker.h"
#include "driver_shim/kernel/faults.h"
#include "driver_shim/kernel/params.h"
#include "sim/fabric/topology.h"
#include "sim/probes/log.h"

namespace hblsim::kernel {

// Measures the time during which at least one wait is under way.
class WaitClock {
 public:
  void begin_wait() {
    if (waits_++ == 0) since_ = now();
  }
  void end_wait() {
    if (--waits_ == 0) total_ += now() - since_;
  }
  Time total() const { return waits_ == 0 ? total_ : total_ + (now() - since_); }

 private:
  unsigned waits_ = 0;
  Time since_{};
  Time total_{};
};

class RdmaDriver;

struct Machine {
  const ChipFacts& chip;
  const DriverFacts& facts;
  const Params& params;
  Log& log;
  System& system;
  HostMemory memory{params, log, system};
  Topology topology{};
  double nic_clock_mhz = 0;
  bool legacy_checks = false;
  std::vector<RdmaDriver*> drivers{};  // by card
  WaitClock drain_waits{};
  ResourceTracker resources{log};
  CallRecord calls{};
  bool stopping = false;  // the run is over, so QPs are freed without draining

  // Of each card, as programs see it.
  unsigned ports() const {
    return facts.channel_adapter ? params.next_ports : formats::regs::kPorts;
  }
  std::uint64_t huge_page_bytes() const {
    return params.host_page_bytes == 4096 ? 2 << 20 : 16 << 20;
  }
  std::uint64_t whole_pages(std::uint64_t bytes) const {
    return round_up(bytes, params.host_page_bytes);
  }
};

// Registers have system addresses: the card's number above the card's own address.
inline constexpr unsigned kCardAddressBits = 40;
constexpr std::uint64_t system_address(unsigned card, std::uint64_t address) {
  return std::uint64_t{card} << kCardAddressBits | address;
}

}  // namespace hblsim::kernel
