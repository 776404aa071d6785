// A fast path: an instruction that keeps needing the shim is patched to call it, which costs a
// tenth of a signal.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace hblsim::preload {

// It runs in place of the instruction, as a signal handler would, and sets RIP. If it gives false,
// it has changed nothing: the patch is taken out, and the instruction runs.
using DetourHandler = bool (*)(ucontext_t& context);

// For the instruction that `context` is at. Does nothing where a patch would not be safe.
void add_detour(const ucontext_t& context, DetourHandler handler);
// Lets the instruction at `address` run as it was written.
void remove_detour(std::uintptr_t address);
void remove_all_detours();
// Where to read that instruction as it was written.
const std::uint8_t* original_code(std::uintptr_t address);

bool is_detour_code(std::uintptr_t address);
// Gives false unless the fault is in an instruction that a patch has moved. That is put back, so
// that it faults again in its own place.
bool on_moved_instruction_fault(ucontext_t& context);

}  // namespace hblsim::preload
