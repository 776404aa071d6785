#pragma once

namespace hblsim::preload {

// Binds the functions that the shim and Zydis import to the libraries that they were linked with.
// Otherwise a sanitizer's memcpy or strlen would run, perhaps in the middle of that sanitizer's own
// system call, and would check memory of which it knows nothing.
void bind_imports();

}  // namespace hblsim::preload
