// One traffic file, run in this process.
#pragma once

#include <functional>
#include <string>

#include "cli/options.h"
#include "testbench/stress/scoreboard.h"

namespace hblsim::cli {

// hblsim run --traffic. Returns the exit status.
int run_traffic(const RunOptions& options);

// The text of a file to check. One that an earlier release saved may get a line that turns on its
// checks.
std::string read_case(const RunOptions& options, const std::string& path);

struct CheckedRun {
  int status;
  stress::Checked checked;
  std::string chip;
};

// Gives the exit status of a case that has passed, before the outputs are written.
using Judge = std::function<int(const CheckedRun&)>;

// Runs `text` against the reference. Throws std::invalid_argument if it or the options are refused.
CheckedRun check_traffic(const RunOptions& options, const std::string& text,
                         const std::string& name, const Judge& judge = {});

}  // namespace hblsim::cli
