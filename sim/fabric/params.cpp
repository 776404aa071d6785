#include "sim/fabric/params.h"

#include <fmt/core.h>

#include <stdexcept>

namespace hblsim {

void FabricParams::declare(ParamTable& table) {
  constexpr double kMaxNs = 1e9;
  constexpr double kMaxBytes = 1 << 30;
  constexpr Basis kAssumed = Basis::kAssumed;
  SwitchParams& s = ethernet_switch;
  table.declare({"link.internal_latency_ns", &internal_latency, 0, kMaxNs, kAssumed,
                 "1 m of board at 5 ns/m", "Flight time between two internal ports"});
  table.declare({"link.external_latency_ns", &external_latency, 0, kMaxNs, kAssumed,
                 "3 m of cable at 5 ns/m", "Flight time on an external port's cable"});
  table.declare({"switch.latency_ns", &s.latency, 0, kMaxNs, kAssumed,
                 "half of what a switch adds to a round trip in IBM/tulips",
                 "From a frame's last bit in to its first bit out, with no queue"});
  table.declare({"switch.buffer_bytes", &s.buffer_bytes, 16 << 10, kMaxBytes, kAssumed,
                 "16 MiB over 64 ports", "Buffer for the frames that came in by one port"});
  table.declare({"switch.pfc", &s.pfc, 0, 1, kAssumed, "usual for RoCE",
                 "Pause a sender before its buffer fills"});
  table.declare({"switch.xoff_bytes", &s.xoff_bytes, 1, kMaxBytes, kAssumed, "half the buffer",
                 "Buffer use at which the sender is paused"});
  table.declare({"switch.xon_bytes", &s.xon_bytes, 0, kMaxBytes, kAssumed, "four frames below XOFF",
                 "Buffer use at which it may resume"});
  table.declare({"switch.ecn", &s.ecn, 0, 1, kAssumed, "usual for RoCE",
                 "Mark ECN-capable frames that meet a long queue"});
  table.declare({"switch.ecn_threshold_bytes", &s.ecn_threshold_bytes, 0, kMaxBytes, kAssumed,
                 "below XOFF, so that marks come before pauses",
                 "Length of an output queue above which frames are marked"});
}

void FabricParams::validate() const {
  const SwitchParams& s = ethernet_switch;
  if (s.pfc && (s.xon_bytes >= s.xoff_bytes || s.xoff_bytes > s.buffer_bytes)) {
    throw std::invalid_argument(fmt::format(
        "PFC needs switch.xon_bytes ({}) < switch.xoff_bytes ({}) <= switch.buffer_bytes ({})",
        s.xon_bytes, s.xoff_bytes, s.buffer_bytes));
  }
}

}  // namespace hblsim
