// The parameters that a calibration may change.
#pragma once

#include <string>
#include <vector>

#include "cli/settings.h"

namespace hblsim::cli {

// Its position is the logarithm of its value over its starting value.
class FreeParam {
 public:
  explicit FreeParam(const Param& param) : param_(&param) {}

  const Param& param() const { return *param_; }
  // A change that is large enough to show in a benchmark's printed digits.
  double step() const;
  // As --set takes it, within the parameter's range.
  std::string value_at(double position) const;

 private:
  bool whole() const;

  const Param* param_;
};

// Those named in `lists`; or else the NIC's assumed times and rates that the user has not set.
// Throws std::invalid_argument.
std::vector<FreeParam> choose_free_params(const Settings& settings, const Words& lists);

}  // namespace hblsim::cli
