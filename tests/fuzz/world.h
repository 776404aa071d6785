#pragma once

#include <chrono>
#include <vector>

#include "analysis/wqe_tracker.h"
#include "driver_shim/kernel/kernel.h"
#include "sim/fabric/cluster.h"
#include "sim/probes/trace_log.h"
#include "tests/fuzz/choices.h"
#include "tests/support/command.h"

namespace hblsim::fuzz {

// Two cards under the fake kernel, with the observers that decode what they are given. SystemC
// elaborates once, so a world serves input after input, as a machine serves programs.
class World : private Probe {
 public:
  // The caller boots the kernel, once every world exists.
  explicit World(const ChipFacts& its_chip);

  // One of each chip's, made on first use.
  static World& choose(Choices& choices);

  const ChipFacts& chip;
  const kernel::Params params{.qp_drain = std::chrono::microseconds(20)};
  const CardParams card_params;
  const FabricParams fabric;
  const test::Scratch scratch;
  Log log{[](std::string_view) {}};
  Probes probes;
  Cluster cluster;
  kernel::Kernel kernel;
  // The first few frames sent since this was cleared.
  std::vector<std::pair<PortId, PacketHeader>> frames;

 private:
  void sent(PortId where, const Packet& packet, Time at) override;

  TraceLog trace_log_;
  WqeTracker tracker_;
};

}  // namespace hblsim::fuzz
