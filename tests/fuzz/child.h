#pragma once

#include <functional>

namespace hblsim::fuzz {

// Gives what `body`, run in a forked child, returns: 0 or 1. Throws if the child crashes, or takes
// too much time or memory. What it covers counts for the fuzzer as if it had run here.
bool in_child(const std::function<bool()>& body);

// False if `action` throws a refusal. Any other exception passes.
bool is_taken(const std::function<void()>& action);

}  // namespace hblsim::fuzz
