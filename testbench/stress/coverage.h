// The test plan, and how often each of its points was hit.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sim/config/chip.h"

namespace hblsim::stress {

// By point; the chip is not part of the name.
using Coverage = std::map<std::string, std::uint64_t, std::less<>>;

struct PlanPoint {
  std::string name;
  std::string meaning;
};

// Every case of a Gaudi hits this, unless it runs under the checks of hblsim 0.1.
inline constexpr const char* kDriverChecksPoint = "checks.driver";

std::vector<PlanPoint> test_plan(Chip chip, bool legacy_checks = false);
std::string syndrome_point(std::uint32_t syndrome);

}  // namespace hblsim::stress
