// The program's side of keeping pinned pages.
#pragma once

#include <cstdint>

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {

// Has `serve` serve a call that may change what an address means, and tells the simulator what it
// does to pinned pages.
long track_remap(const SystemCall& call, long (*serve)(const SystemCall&));

// Addresses far from the program's mappings, so that they fill no hole that it means to use; or a
// negated errno.
long reserve_far_away(std::uint64_t bytes);

// The remote calls of these names.
long map_alias(std::uint64_t address, std::uint64_t bytes);
long memlock_limit_below(std::uint64_t bytes);

}  // namespace hblsim::preload
