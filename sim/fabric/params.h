// The sizes and times of cables and switches. params.cpp gives each one's meaning and source.
#pragma once

#include <cstdint>

#include "sim/config/param_table.h"
#include "sim/core/time.h"

namespace hblsim {

struct SwitchParams {
  Time latency = std::chrono::nanoseconds(270);
  std::uint64_t buffer_bytes = 256 << 10;
  std::uint64_t xoff_bytes = 128 << 10;
  std::uint64_t xon_bytes = 96 << 10;
  std::uint64_t ecn_threshold_bytes = 100 << 10;
  bool pfc = true;
  bool ecn = true;
  std::uint64_t ecn_full_bytes = 0;
  double ecn_probability = 0.01;
  std::uint64_t shared_bytes = 0;
  double shared_alpha = 1;
  bool classes = false;
  std::uint32_t lossless_classes = 0xFF;
  bool strict_priority = false;
  bool spray = false;
  Time resequence = std::chrono::milliseconds(1);
  Time reroute = std::chrono::microseconds(10);
};

// The size of a leaf-spine or a fat tree.
struct TreeParams {
  std::uint32_t leaf_cards = 8;
  std::uint32_t card_ports = 0;
  double oversubscription = 1;
  double trunk_gbps = 0;
  std::uint32_t spines = 0;
  std::uint32_t pod_leaves = 4;
};

struct FabricParams {
  void declare(ParamTable& table);
  // Throws std::invalid_argument where values contradict each other.
  void validate() const;

  Time internal_latency = std::chrono::nanoseconds(5);
  Time external_latency = std::chrono::nanoseconds(15);
  SwitchParams ethernet_switch;
  Time trunk_latency = std::chrono::nanoseconds(150);
  TreeParams tree;
};

}  // namespace hblsim
