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

class Checklist {
 public:
  void add(const Finding& finding) {
    constexpr std::array kWords{"ok", "warning", "FAILED", "skipped"};
    constexpr std::string_view kRow = "{:9}{:18}{}\n";
    fmt::print(kRow, kWords[static_cast<unsigned>(finding.verdict)], finding.topic, finding.text);
    if (!finding.remedy.empty()) fmt::print(kRow, "", "", "to fix it: " + finding.remedy);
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
  Checklist checklist;
  for (const auto check :
       {doctor::check_temporary_folder, doctor::check_channel, doctor::check_memory_access,
        doctor::check_fixed_addresses, doctor::check_tsc_trap}) {
    checklist.add(check());
  }
  checklist.add(doctor::check_libraries(options.provider));
  if (checklist.failed()) {
    checklist.add(Finding{Verdict::kSkipped, "transfer", "it needs what has failed"});
  } else {
    checklist.add(doctor::check_transfer(options.provider));
  }
  checklist.add(doctor::check_tools());
  fmt::print("\nhblsim {} run here\n", checklist.failed() ? "cannot" : "can");
  return checklist.failed() ? host::kSimulatorFailed : 0;
}

}  // namespace hblsim::cli
