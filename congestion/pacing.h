#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace hblsim::congestion {

// The packets in each turn of a QP that sends one every `packet_us`: as few as leave the next turn
// time to fetch its entries across PCIe.
inline std::uint32_t paced_burst(double packet_us, std::uint32_t most) {
  constexpr double kShortestTurnUs = 2;
  return static_cast<std::uint32_t>(
      std::clamp<double>(std::ceil(kShortestTurnUs / packet_us), 1, most));
}

}  // namespace hblsim::congestion
