// The program's side of host/shared_pages.h.
#pragma once

#include <cstdint>

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {

// For the simulator: these put its file `fd` in place of the range, and undo that.
long share_pages(std::uint64_t address, std::uint64_t bytes, int fd);
long unshare_pages(std::uint64_t address);

// Such bytes can be read without a fault.
bool is_shared(std::uint64_t address, std::uint64_t bytes);

// Makes those pages private again for which the call could tell that they are shared.
void take_back_pages(const SystemCall& call);
void take_back_all_pages();

}  // namespace hblsim::preload
