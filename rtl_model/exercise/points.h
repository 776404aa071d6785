// What an exercise of a block should reach, as points of the test plan.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "rtl_model/harness.h"

namespace hblsim::rtl {

// A point is named rtl.BLOCK.NAME, or rtl.BLOCK.toggle.PORT.
inline constexpr std::string_view kPointPrefix = "rtl.";
std::string meaning_of_point(std::string_view point);

class Points {
 public:
  explicit Points(std::string_view block);

  void hit(std::string_view name, bool reached = true) { hits_.at(name) += reached ? 1 : 0; }
  // The point "carry" is hit once such sums have carried into each bit from `lowest_bit` up.
  void add_address(std::uint64_t base, std::uint64_t offset, unsigned lowest_bit);

  // With the toggles of the instance's pins.
  Hits all(Instance& instance, Chip chip) const;

 private:
  std::string_view block_;
  std::map<std::string_view, std::uint64_t> hits_;
  std::uint64_t carries_ = 0;
};

}  // namespace hblsim::rtl
