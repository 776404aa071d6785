#pragma once

#include <array>
#include <string_view>

#include "sim/config/chip.h"
#include "sim/config/text.h"

namespace hblsim {

// Throws std::invalid_argument, which lists the chips.
inline const ChipFacts& chip_named(std::string_view name) {
  constexpr std::array kChips{&kGaudi2, &kGaudi3, &kNext};
  return *kChips[choose("chip", name, {kGaudi2.name, kGaudi3.name, kNext.name})];
}

}  // namespace hblsim
