// A testbench: cards driven through their TLM sockets, with no process, shim or kernel.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sim/fabric/cluster.h"
#include "testbench/driver/driver.h"

namespace hblsim::bench {

// Making one ends SystemC's elaboration, so a process can have only one.
class Bench {
 public:
  // `params`, `log` and `probes` must outlive the bench.
  Bench(Topology topology, const CardParams& params, const FabricParams& fabric, Log& log,
        Probes& probes, std::span<const Fault> faults = {}, std::uint64_t seed = 0);

  Driver& driver(unsigned card) { return *drivers_.at(card); }
  Cluster& cluster() { return cluster_; }

 private:
  Cluster cluster_;
  std::vector<std::unique_ptr<Driver>> drivers_;
};

}  // namespace hblsim::bench
