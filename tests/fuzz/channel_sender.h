// Part of a copy of the shim, so that it can put what it likes into its thread's slot.
#pragma once

#include "tests/fuzz/choices.h"

namespace hblsim::fuzz {

// Gives whether the simulator took them all.
[[gnu::visibility("default")]] bool send_messages(Choices& choices);

}  // namespace hblsim::fuzz
