// hblsim compare
#include "analysis/compare.h"

#include <fmt/core.h>

#include <stdexcept>

#include "cli/commands.h"

namespace hblsim::cli {

int execute(const CompareOptions& options) {
  if (options.reports.size() != 2) {
    throw std::invalid_argument("compare takes two reports: hblsim compare A.json B.json");
  }
  fmt::print("{}", compare_reports(options.reports[0], options.reports[1]));
  return 0;
}

}  // namespace hblsim::cli
