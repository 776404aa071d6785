// A fast path: the few instructions that spin loops are made of are carried out here, because in a
// virtual machine the CPU takes many microseconds for a single step.
#pragma once

#include <ucontext.h>

namespace hblsim::preload {

// Carries out the next instruction. Gives false, with nothing changed, if the CPU must do that.
bool interpret(ucontext_t& context);

}  // namespace hblsim::preload
