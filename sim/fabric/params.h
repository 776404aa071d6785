// The sizes and times of cables and the switch. params.cpp gives each one's meaning and source.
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
};

struct FabricParams {
  void declare(ParamTable& table);
  // Throws std::invalid_argument where values contradict each other.
  void validate() const;

  Time internal_latency = std::chrono::nanoseconds(5);
  Time external_latency = std::chrono::nanoseconds(15);
  SwitchParams ethernet_switch;
};

}  // namespace hblsim
