#pragma once

#include "cli/workload.h"

namespace hblsim::cli {

// Prints a note for each option that means nothing to this kind of run.
void note_unused_options(const RunOptions& options, const Settings& settings,
                         const Workload& workload, const Topology& topology);

}  // namespace hblsim::cli
