// The subcommands. Each returns the exit status, or throws an exception that explains itself.
#pragma once

#include "cli/options.h"
#include "driver_shim/host/host.h"

namespace hblsim::cli {

int execute(const RunOptions& options);
int execute(const ParamsOptions& options);
int execute(const CompareOptions& options);
int execute(const SweepOptions& options);
int execute(const CalibrateOptions& options);
int execute(const StressOptions& options);
int execute(const FailpointsOptions& options);
int execute(const ReplayOptions& options);
int execute(const WiringOptions& options);
int execute(const DoctorOptions& options);
inline int execute(const NothingToDo& /*options*/) { return 0; }

// Refuses what a run would refuse, but touches no output. Returns what the run would start.
host::Launch check(const RunOptions& options);

}  // namespace hblsim::cli
