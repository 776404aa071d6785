#pragma once

#include <cstdint>
#include <string>

#include "sim/config/chip.h"

namespace hblsim::stress {

// The traffic file of one seed, for two cards. The reference can always predict it.
std::string generate(const ChipFacts& chip, std::uint64_t seed);

}  // namespace hblsim::stress
