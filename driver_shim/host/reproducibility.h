#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "sim/probes/log.h"

namespace hblsim::host {

// The reasons why a run may give another result next time. Each is kept, and logged, once.
class Reproducibility {
 public:
  explicit Reproducibility(Log& log) : log_(log) {}

  void lose(const std::string& reason) {
    if (std::ranges::find(reasons_, reason) != reasons_.end()) return;
    reasons_.push_back(reason);
    log_.print(Topic::kProcess, "the run may not be reproducible: {}", reason);
  }

  const std::vector<std::string>& reasons() const { return reasons_; }

 private:
  Log& log_;
  std::vector<std::string> reasons_;
};

}  // namespace hblsim::host
