// Carries out the instructions that fault on a trapped page, and rdtsc.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

// The bounds of this library's code, from the linker.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], etext[];

namespace hblsim::preload {

// False if the fault is the program's own.
bool emulate(const siginfo_t& fault, ucontext_t& context);

// Whether the code at an address is the shim's, rather than the program's.
bool is_shim_code(std::uintptr_t address);

}  // namespace hblsim::preload
