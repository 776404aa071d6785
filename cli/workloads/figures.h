#pragma once

#include "cli/workload.h"
#include "testbench/workload/runner.h"

namespace hblsim::cli {

// Both arguments must outlive the result.
Figures workload_figures(const workload::Graph& graph, const workload::Outcome& outcome);

}  // namespace hblsim::cli
