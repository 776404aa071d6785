#pragma once

#include <exception>
#include <string>

namespace hblsim::test {

// The message of the exception that `action` throws, or "accepted".
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "accepted";
}

inline bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace hblsim::test

#define EXPECT_CONTAINS(text, part) EXPECT_PRED2(::hblsim::test::contains, text, part)
