#include "sim/fabric/params.h"

#include <fmt/core.h>

#include <stdexcept>

#include "formats/registers.h"
#include "sim/config/site.h"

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
  table.declare({"link.trunk_latency_ns", &trunk_latency, 0, kMaxNs, kAssumed,
                 "30 m of fibre at 5 ns/m", "Flight time between two switches"});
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
  table.declare({"switch.ecn_full_bytes", &s.ecn_full_bytes, 0, kMaxBytes, kAssumed, "a step",
                 "Length above which all are marked (Kmax); 0 for the threshold itself"});
  table.declare({"switch.ecn_probability", &s.ecn_probability, 0, 1, kAssumed, "the DCQCN paper",
                 "Share of frames that are marked just below that length (Pmax)"});
  table.declare({"switch.shared_bytes", &s.shared_bytes, 0, kMaxBytes, kAssumed,
                 "each port has its own", "Buffer that a switch's ports share; 0 for none"});
  table.declare({"switch.shared_alpha", &s.shared_alpha, 1.0 / 128, 128, kAssumed,
                 "half the buffer for a lone user",
                 "What one port may hold, as a multiple of the free shared buffer"});
  table.declare({"switch.classes", &s.classes, 0, 1, kAssumed, "one class for all",
                 "Give each class (DSCP / 8) its own queues, buffers and pauses"});
  table.declare({"switch.lossless_classes", &s.lossless_classes, 0, 255, kAssumed, "all eight",
                 "The classes that have PFC, a bit for each"});
  table.declare({"switch.strict_priority", &s.strict_priority, 0, 1, kAssumed, "equal shares",
                 "Send the highest class first"});
  table.declare({"switch.spray", &s.spray, 0, 1, kAssumed, "ECMP is usual for RoCE",
                 "Choose among equal paths for each frame, and not for each flow"});
  table.declare({"switch.resequence_ns", &s.resequence, 0, 1e3 * kMaxNs, kAssumed,
                 "longer than a queue under PFC",
                 "Longest that a sprayed frame waits for those before it; 0 for no wait"});
  table.declare({"switch.reroute_ns", &s.reroute, 0, 1e3 * kMaxNs, kAssumed, "failover in hardware",
                 "From a trunk's failure or return to new routes"});

  table.declare({"fabric.leaf_cards", &tree.leaf_cards, 1, kMaxCards, kAssumed, "a server",
                 "Cards on one leaf"});
  table.declare({"fabric.card_ports", &tree.card_ports, 0, formats::regs::kPorts, kAssumed, "all",
                 "How many of a card's external ports are on its leaf, lowest first; 0 for all"});
  table.declare({"fabric.oversubscription", &tree.oversubscription, 1.0 / 16, 1024, kAssumed,
                 "non-blocking", "A leaf's bandwidth to its cards over that to its spines"});
  table.declare({"fabric.trunk_gbps", &tree.trunk_gbps, 0, 1e4, kAssumed, "the ports' rate",
                 "Rate of a cable between switches; 0 for port.rate_gbps"});
  table.declare({"fabric.spines", &tree.spines, 0, 1024, kAssumed, "one for each uplink",
                 "Spines that a leaf's uplinks are spread over; 0 for one each"});
  table.declare({"fabric.pod_leaves", &tree.pod_leaves, 1, kMaxCards, kAssumed, "four servers",
                 "Leaves in one pod of a fat tree"});
}

void FabricParams::validate() const {
  const SwitchParams& s = ethernet_switch;
  if (s.pfc && (s.xon_bytes >= s.xoff_bytes || s.xoff_bytes > s.buffer_bytes)) {
    throw std::invalid_argument(fmt::format(
        "PFC needs switch.xon_bytes ({}) < switch.xoff_bytes ({}) <= switch.buffer_bytes ({})",
        s.xon_bytes, s.xoff_bytes, s.buffer_bytes));
  }
  if (tree.trunk_gbps != 0 && tree.trunk_gbps < 0.1) {
    throw std::invalid_argument("fabric.trunk_gbps must be 0, or at least 0.1");
  }
  if (s.ecn_full_bytes != 0 && s.ecn_full_bytes <= s.ecn_threshold_bytes) {
    throw std::invalid_argument(fmt::format(
        "switch.ecn_full_bytes ({}) must be 0, or above switch.ecn_threshold_bytes ({})",
        s.ecn_full_bytes, s.ecn_threshold_bytes));
  }
}

}  // namespace hblsim
