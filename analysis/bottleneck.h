#pragma once

#include <span>
#include <string>
#include <string_view>

#include "analysis/budget.h"
#include "analysis/utilisation.h"

namespace hblsim {

struct Bottleneck {
  std::string_view name;  // a resource's; or "offered_load", or "none"
  std::string reason;
};

// What limits the rate. `loads` has the busiest first.
Bottleneck find_bottleneck(std::span<const Load> loads, const Budget& budget);

}  // namespace hblsim
