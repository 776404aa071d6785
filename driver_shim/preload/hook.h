// A few functions are replaced by name, where a system call would not tell the shim enough.
#pragma once

#include <dlfcn.h>

#include <atomic>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and parameter lists.

// Defines the exported function `name`. In C++ it is called hook_NAME, which keeps it clear of
// the attributes in libc's headers.
#define HOOK(result, name, parameters)                                     \
  [[gnu::visibility("default")]] result hook_##name parameters asm(#name); \
  result hook_##name parameters

// The function that a hook hides.
#define REAL(name)                                                                           \
  (reinterpret_cast<decltype(&::name)>([] {                                                  \
    static std::atomic<void*> cached;                                                        \
    if (cached.load(std::memory_order_relaxed) == nullptr) cached = dlsym(RTLD_NEXT, #name); \
    return cached.load(std::memory_order_relaxed);                                           \
  }()))

// NOLINTEND(bugprone-macro-parentheses)
