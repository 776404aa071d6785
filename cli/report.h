// What a finished run tells its user. docs/reference/reports.md describes the JSON.
#pragma once

#include <cstdint>
#include <string>

#include "cli/observers.h"
#include "cli/settings.h"
#include "cli/workload.h"
#include "driver_shim/kernel/faults.h"
#include "sim/fabric/cluster.h"

namespace hblsim::cli {

struct FinishedRun {
  const RunOptions& options;
  const Settings& settings;
  const Cluster& cluster;
  const kernel::CallRecord& calls;
  const Observers& observers;
  const host::Launch& launch;
  const host::Result& result;
  std::uint64_t seed;
  std::uint64_t warnings;
  double wall_time_s;
  Figures figures;
};

std::string json_report(const FinishedRun& run);

// A few lines for standard error; only the workload's own if no doorbell rang.
std::string summary(const FinishedRun& run);

}  // namespace hblsim::cli
