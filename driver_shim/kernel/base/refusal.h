#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>

namespace hblsim::kernel {

// Thrown to fail the current request. Whatever the request had done is undone by destructors.
struct Refusal {
  int error;
  std::string reason;  // empty for an error that correct programs expect, as from a probe
};

// The reason names the field, the rule, and what would be accepted.
template <class... Args>
[[noreturn]] void refuse(int error, fmt::format_string<Args...> reason, Args&&... args) {
  throw Refusal{error, fmt::format(reason, std::forward<Args>(args)...)};
}

[[noreturn]] inline void answer_with(int error) { throw Refusal{error, {}}; }

}  // namespace hblsim::kernel
