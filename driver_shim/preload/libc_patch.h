// Where there is no syscall user dispatch, as under valgrind, each of libc's syscall instructions
// becomes a breakpoint. Calls that other code makes for itself then escape.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace hblsim::preload {

void patch_libc();
// Whether a SIGTRAP comes from one of those breakpoints.
bool is_patched_call(const ucontext_t& context);

// Sets the signal mask once the handler has returned. valgrind ignores the mask in a context.
void set_mask_after_return(ucontext_t& context, std::uint64_t mask);

}  // namespace hblsim::preload
