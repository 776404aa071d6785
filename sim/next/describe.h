// The log's words for the doorbells, entries and packets of `next`.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sim/core/packet.h"

namespace hblsim::next {

std::string describe_doorbell(unsigned user, std::span<const std::uint8_t> doorbell);
std::string describe_wqe(std::span<const std::uint8_t> entry);
std::string describe_cqe(unsigned cq, std::span<const std::uint8_t> entry);
std::string describe(const PacketHeader& packet);

}  // namespace hblsim::next
