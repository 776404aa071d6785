#pragma once

#include "driver_shim/channel/channel.h"

namespace hblsim::host {

// A slot lies in the program's address space, where a stray pointer can reach it. This makes
// harmless whatever the shim cannot have put there, and names the last such field; null if none.
const char* repair(channel::Slot& slot);

}  // namespace hblsim::host
