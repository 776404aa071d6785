// The subcommands. Each returns the exit status, or throws an exception that explains itself.
#pragma once

#include "cli/options.h"

namespace hblsim::cli {

int execute(const RunOptions& options);
int execute(const ParamsOptions& options);
inline int execute(const NothingToDo& /*options*/) { return 0; }

}  // namespace hblsim::cli
