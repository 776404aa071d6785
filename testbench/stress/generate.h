#pragma once

#include <cstdint>
#include <string>

#include "sim/fabric/topology.h"

namespace hblsim::stress {

// The traffic file of one seed, for cards 0 and 1. The reference can always predict it. Throws
// std::invalid_argument if the topology does not join those two.
std::string generate(const ChipFacts& chip, const Topology& topology, std::uint64_t seed,
                     bool legacy_checks = false, bool only_writes = false);

}  // namespace hblsim::stress
