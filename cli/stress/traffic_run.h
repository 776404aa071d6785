// One traffic file, run in this process.
#pragma once

#include <string>

#include "cli/options.h"
#include "testbench/stress/checker.h"

namespace hblsim::cli {

// hblsim run --traffic. Returns the exit status.
int run_traffic(const RunOptions& options);

struct CheckedRun {
  int status;
  stress::Checked checked;
};

// Runs `text` against the reference. Throws std::invalid_argument if it or the options are refused.
CheckedRun check_traffic(const RunOptions& options, const std::string& text,
                         const std::string& name);

}  // namespace hblsim::cli
