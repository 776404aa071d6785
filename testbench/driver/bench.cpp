#include "testbench/driver/bench.h"

#include <utility>

#include "sim/core/timed_event.h"

namespace hblsim::bench {

Bench::Bench(Topology topology, const CardParams& params, const FabricParams& fabric, Log& log,
             Probes& probes, std::span<const Fault> faults, std::uint64_t seed)
    : cluster_(std::move(topology), params, fabric, log, probes, faults, seed) {
  for (const Site& site : cluster_.sites()) {
    drivers_.push_back(std::make_unique<Driver>(cluster_.card(site.card), site, *params.chip));
  }
  simulate(Time{0});
}

}  // namespace hblsim::bench
