// The inverse of frame.h, for frames that come from outside the model.
#pragma once

#include <cstdint>
#include <span>

#include "sim/config/chip.h"
#include "sim/core/packet.h"

namespace hblsim {

// The same opcode means a little more on a Gaudi than in plain RoCE v2, which `next` speaks.
enum class Dialect : std::uint8_t { kGaudi, kStandard };

// `frame` runs from the destination address up to the FCS. Throws std::invalid_argument, saying
// what is wrong, unless it is a pause, or a well-formed RoCE v2 packet with a good ICRC. No WQE
// of the model made it, so its `journey.built` is kNever.
PacketPtr decode_frame(std::span<const std::uint8_t> frame, Dialect dialect);
// As `chip` takes it. That also restores the top bits of a reduction's address, which do not
// travel.
PacketPtr decode_frame(std::span<const std::uint8_t> frame, const ChipFacts& chip);

// Whether it has the addressing of what decode_frame() takes, and is not ARP or other traffic.
bool is_roce_or_pause(std::span<const std::uint8_t> frame);

}  // namespace hblsim
