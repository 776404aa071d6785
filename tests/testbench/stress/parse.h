#pragma once

#include <stdexcept>
#include <string>

#include "testbench/traffic/traffic.h"

namespace hblsim::stress {

inline Traffic parse(const std::string& lines, const ChipFacts& chip = kGaudi2) {
  return Traffic::parse("hblsim-traffic 1\n" + lines, "t", chip);
}

template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace hblsim::stress
