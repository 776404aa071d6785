// --improve and --what-if: the same run with one suspect made better.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/bottleneck.h"
#include "cli/options.h"
#include "sim/fabric/topology.h"

namespace hblsim::cli {

// With --improve turned into settings, and for a rerun, with no output but its report. Throws
// std::invalid_argument.
RunOptions improved(RunOptions options);
// For options that have been through that.
Topology improved(Topology topology, const RunOptions& options);

class WhatIf {
 public:
  // Reruns the command for each leading suspect that has a remedy. `report` is this run's.
  WhatIf(const RunOptions& options, std::span<const Suspect> suspects,
         const nlohmann::ordered_json& report);

  void add_to(nlohmann::ordered_json& report) const;
  std::string summary() const;

 private:
  struct Rerun {
    std::string_view suspect;
    std::string change;
    std::optional<double> gain;  // in speed, as a share; nothing if it failed
    std::string outcome;         // the next bottleneck, or the failure
  };

  std::vector<Rerun> reruns_;  // largest gain first
};

}  // namespace hblsim::cli
