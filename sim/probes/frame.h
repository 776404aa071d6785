// Packets as the bytes of Ethernet frames. docs/reference/fabric.md says which of them are our
// choice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sim/core/packet.h"

namespace hblsim {

// From the destination address up to the FCS, which captures leave out.
std::vector<std::uint8_t> encode_frame(const Packet& packet);

// RoCE v2's invariant CRC of `datagram`, which runs from an IP header without options through the
// pad. It is stored low byte first.
std::uint32_t icrc(std::span<const std::uint8_t> datagram, std::size_t bth_offset);

}  // namespace hblsim
