#pragma once

#include <filesystem>

#include "cli/options.h"
#include "driver_shim/host/host.h"

namespace hblsim::cli {

// The running hblsim. Its libraries and other programs are found from here, so the tree can move.
std::filesystem::path own_path();

// The folder of the preload, the builtin provider and the coverage builds of the RTL.
std::filesystem::path own_libraries();

// The value of --timeout, or kNever.
Time time_limit(const RunOptions& options);

// The programs, their provider, and how they are to run. Throws std::invalid_argument.
host::Launch plan_launch(const RunOptions& options);

}  // namespace hblsim::cli
