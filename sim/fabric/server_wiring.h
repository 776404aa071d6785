// The boards of the eight-card servers: HLS-2 for Gaudi2 and HLS-3 for Gaudi3.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "sim/config/chip.h"

namespace hblsim {

inline constexpr unsigned kCardsInServer = 8;

// The three links between two cards: ports[i] meets peer_ports[i].
struct Bundle {
  unsigned module_id;
  std::array<unsigned, 3> ports;
  unsigned peer_module_id;
  std::array<unsigned, 3> peer_ports;
};

std::span<const Bundle> server_wiring(const ChipFacts& chip);

// The three ports that the board leaves for scale-out, as a mask.
std::uint32_t server_external_ports(const ChipFacts& chip, unsigned module_id);

}  // namespace hblsim
