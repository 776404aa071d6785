// hblsim run --workload
#pragma once

#include <filesystem>
#include <vector>

#include "cli/options.h"

namespace hblsim::cli {

// Those that --workload names. Throws std::invalid_argument.
std::vector<std::filesystem::path> workload_files(const std::filesystem::path& path);

// Returns the exit status.
int run_workload(RunOptions options);

}  // namespace hblsim::cli
