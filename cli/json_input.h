#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

namespace hblsim::cli {

// A discarded value if `text` is not JSON. Throws std::invalid_argument if it nests so deeply that
// a copy could overflow the stack.
inline nlohmann::ordered_json parse_json(const std::string& text, const std::string& name) {
  constexpr int kMaxDepth = 64;
  const auto check_depth = [&](int depth, auto /*event*/, auto& /*value*/) {
    if (depth <= kMaxDepth) return true;
    throw std::invalid_argument(name + " nests deeper than " + std::to_string(kMaxDepth));
  };
  return nlohmann::ordered_json::parse(text, check_depth, /*allow_exceptions=*/false);
}

}  // namespace hblsim::cli
