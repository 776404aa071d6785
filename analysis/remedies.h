// What would improve each thing that a verdict can name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/config/param_table.h"

namespace hblsim {

inline constexpr std::string_view kLoss = "loss";
inline constexpr std::string_view kTrunk = "trunk";

class Remedies {
 public:
  // Both must outlive it. `defaults` are the chip's.
  Remedies(const ParamTable& values, const ParamTable& defaults)
      : values_(values), defaults_(defaults) {}

  // All that have one, and kLoss and kTrunk, whose remedies are not parameters.
  static std::vector<std::string_view> names();

  // As KEY=VALUE. Each parameter becomes twice as good, or its default if that is better still; a
  // cache becomes as large as it can be.
  std::vector<std::string> settings(std::string_view name) const;
  // How many times worse than its default the worst of the parameters is.
  double handicap(std::string_view name) const;

 private:
  const ParamTable& values_;
  const ParamTable& defaults_;
};

}  // namespace hblsim
