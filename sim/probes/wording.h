// The log's words for what crosses a card's edges.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sim/core/packet.h"

namespace hblsim {

// Of the things whose format depends on the chip.
struct Wording {
  using Raw = std::span<const std::uint8_t>;

  std::string (*doorbell)(unsigned fifo, Raw message);
  std::string (*wqe)(Raw entry);
  std::string (*cqe)(unsigned cq, Raw entry);
  std::string (*packet)(const PacketHeader& packet);
};

extern const Wording kGaudi2Wording;
extern const Wording kGaudi3Wording;
extern const Wording kNextWording;

// A message for Gaudi3's patcher.
std::string describe_descriptor(Wording::Raw message);

}  // namespace hblsim
