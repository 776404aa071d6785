// hblsim doctor
#include <fmt/core.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "cli/commands.h"
#include "cli/doctor/checks.h"

namespace hblsim::cli {
namespace {

using doctor::Finding;
using Verdict = Finding::Verdict;

class Chart {
 public:
  void add(const Finding& finding) {
    constexpr std::array kWords{"ok", "warning", "FAILED", "skipped"};
    constexpr std::string_view kRow = "{:9}{:18}{}\n";
    fmt::print(kRow, kWords[static_cast<unsigned>(finding.verdict)], finding.topic, finding.text);
    if (!finding.remedy.empty()) fmt::print(kRow, "", "", "to mend it: " + finding.remedy);
    std::fflush(stdout);
    failed_ |= finding.verdict == Verdict::kFailure;
  }
  void add(const std::vector<Finding>& findings) {
    for (const Finding& finding : findings) add(finding);
  }

  bool failed() const { return failed_; }

 private:
  bool failed_ = false;
};

}  // namespace

int execute(const DoctorOptions& options) {
  std::signal(SIGCHLD, SIG_DFL);  // or the checks could not wait for their children
  Chart chart;
  for (const auto check :
       {doctor::check_temporary_folder, doctor::check_channel, doctor::check_memory_access,
        doctor::check_fixed_addresses, doctor::check_tsc_trap}) {
    chart.add(check());
  }
  chart.add(doctor::check_libraries(options.provider));
  if (chart.failed()) {
    chart.add(Finding{Verdict::kSkipped, "transfer", "it needs what has failed"});
  } else {
    chart.add(doctor::check_transfer(options.provider));
  }
  chart.add(doctor::check_tools());
  fmt::print("\nhblsim {} run here\n", chart.failed() ? "cannot" : "can");
  return chart.failed() ? host::kSimulatorFailed : 0;
}

}  // namespace hblsim::cli
