// How the shim stands in front of libc.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

#include "driver_shim/channel/futex.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists.

// Defines the exported function `name`. In C++ it is called hook_NAME, which keeps it clear of
// the attributes in libc's headers.
#define HOOK(result, name, parameters)                                     \
  [[gnu::visibility("default")]] result hook_##name parameters asm(#name); \
  result hook_##name parameters

// Exports a hook under a second name, such as its large-file one.
#define HOOK_ALIAS(other, name) \
  [[gnu::visibility("default"), gnu::alias(#name)]] decltype(hook_##name) hook_##other asm(#other)

// The function that a hook hides.
#define REAL(name)                                                                           \
  (reinterpret_cast<decltype(&::name)>([] {                                                  \
    static std::atomic<void*> cached;                                                        \
    if (cached.load(std::memory_order_relaxed) == nullptr) cached = dlsym(RTLD_NEXT, #name); \
    return cached.load(std::memory_order_relaxed);                                           \
  }()))

// NOLINTEND(bugprone-macro-parentheses)

// What fortified functions call when a buffer is too small.
extern "C" [[noreturn]] void __chk_fail();

namespace hblsim::preload {

using channel::sys;

inline int fail(int error) {
  errno = error;
  return -1;
}

// Turns a result in the kernel's convention into libc's.
inline long libc_result(long result) {
  return result < 0 && result > -4096 ? fail(static_cast<int>(-result)) : result;
}

}  // namespace hblsim::preload
