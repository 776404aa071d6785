// The checks of libraries and programs.
#include <fmt/core.h>

#include <array>
#include <csignal>
#include <cstring>

#include "cli/doctor/checks.h"
#include "cli/jobs.h"
#include "cli/launch.h"
#include "cli/temp_dir.h"
#include "driver_shim/host/command.h"
#include "driver_shim/host/posix.h"
#include "sim/config/text.h"

namespace hblsim::cli::doctor {
namespace {

namespace fs = std::filesystem;
using Verdict = Finding::Verdict;

constexpr const char* kReinstall = "build or install hblsim again, and move it only as a whole";
constexpr const char* kFixProvider =
    "give --provider a folder with a libhbl.so.1 that was built for this libibverbs, or with both";

host::Launch plan_with(const std::string& provider) {
  return plan_launch({.provider = provider, .command = {"true"}});
}

struct Trial {
  explicit Trial(const std::string& provider) {
    constexpr unsigned kWallLimitS = 60;
    const TempDir folder;
    Job job{.arguments = {"run", "--quiet", "--log=process", "--provider", provider, "-n", "2",
                          "--", own_path().replace_filename("hbl_perf"), "write-bw", "--memory",
                          "host", "--size", "64KiB", "--iters", "4", "--check"},
            .stem = folder.path() / "trial",
            .wall_limit_s = kWallLimitS};
    run_jobs(
        1, 1, [&](std::size_t) { return job; }, [&](std::size_t, int ended) { status = ended; });
    const std::string errors = host::read_text(job.stem.string() + ".err");
    for (const std::string_view line : split(errors, '\n')) {
      constexpr std::string_view kLoaded = " has loaded ";
      if (const std::size_t at = line.find(kLoaded); at != std::string_view::npos) {
        note_libraries(line.substr(at + kLoaded.size()));
      } else if (complaint.empty() && line.find("] process: ") == std::string_view::npos &&
                 line.find("note: ") == std::string_view::npos) {
        complaint = line;
      }
    }
    if (status == 128 + SIGALRM) complaint = fmt::format("no end after {} s", kWallLimitS);
    if (complaint.empty()) complaint = fmt::format("exit status {}", status);
  }

  // "PATH and PATH"
  void note_libraries(std::string_view list) {
    constexpr std::string_view kAnd = " and ";
    const std::size_t end = list.find(std::string(kAnd) + '/');
    const fs::path path = list.substr(0, end);
    (path.filename().string().starts_with("libibverbs") ? libibverbs : libhbl) = path;
    if (end != std::string_view::npos) note_libraries(list.substr(end + kAnd.size()));
  }

  bool mentions(std::string_view word) const { return complaint.find(word) != std::string::npos; }

  int status = 0;
  std::string complaint;  // the first line that is not routine
  fs::path libibverbs;
  fs::path libhbl;
};

// The loader passes over a library that is not there or not for this machine, without a word.
bool came_from_its_folder(const fs::path& libhbl, const std::string& provider) {
  constexpr std::string_view kSearched = "LD_LIBRARY_PATH=";
  for (const std::string& variable : plan_with(provider).environment) {
    if (!variable.starts_with(kSearched)) continue;
    const fs::path first = split(std::string_view(variable).substr(kSearched.size()), ':').front();
    std::error_code ignored;
    return fs::equivalent(first / "libhbl.so.1", libhbl, ignored);
  }
  return true;
}

}  // namespace

Finding check_libraries(const std::string& provider) {
  const char* topic = "shim";
  const char* remedy = kReinstall;
  try {
    const fs::path shim = plan_with("builtin").preload;
    host::check_shim(shim);
    topic = "provider";
    remedy = kFixProvider;
    plan_with(provider);
    return {Verdict::kOk, "shim", shim};
  } catch (const std::exception& error) {
    return {Verdict::kFailure, topic, error.what(), remedy};
  }
}

std::vector<Finding> check_transfer(const std::string& provider) {
  const Trial trial(provider);
  const char* const fix_provider = lower_case(provider) == "builtin" ? kReinstall : kFixProvider;
  if (trial.status != 0 && trial.mentions("libibverbs.so")) {
    return {{Verdict::kFailure, "libibverbs", trial.complaint,
             "install libibverbs1 (rdma-core 36 to 65), and look for another in LD_LIBRARY_PATH or "
             "the provider's folder; another provider needs the release that it was built for"}};
  }
  if (trial.status != 0 && trial.mentions("libhbl")) {
    return {{Verdict::kFailure, "provider", trial.complaint, fix_provider}};
  }
  std::vector<Finding> findings;
  if (!trial.libibverbs.empty()) findings.push_back({Verdict::kOk, "libibverbs", trial.libibverbs});
  if (!trial.libhbl.empty()) {
    findings.push_back(
        came_from_its_folder(trial.libhbl, provider)
            ? Finding{Verdict::kOk, "provider", trial.libhbl}
            : Finding{Verdict::kFailure, "provider",
                      fmt::format("the loader passed it over for {}", trial.libhbl.string()),
                      fix_provider});
  }
  findings.push_back(
      trial.status == 0
          ? Finding{Verdict::kOk, "transfer", "a write between two processes was verified"}
          : Finding{Verdict::kFailure, "transfer", trial.complaint,
                    "see more with: hblsim run --log --provider " + provider +
                        " -n 2 -- hbl_perf write-bw --check"});
  return findings;
}

std::vector<Finding> check_tools() {
  struct Tool {
    const char* program;
    const char* package;
    const char* use;
  };
  constexpr std::array<Tool, 5> kTools{{
      {"gnuplot", "gnuplot-nox", "draws the plots of a sweep"},
      {"verilator", "verilator", "builds RTL plug-ins of your own"},
      {"ibv_devinfo", "ibverbs-utils", "lists the cards"},
      {"tshark", "tshark", "decodes --pcap"},
      {"gtkwave", "gtkwave", "shows --waves"},
  }};
  std::vector<Finding> findings;
  for (const Tool& tool : kTools) {
    try {
      findings.push_back({Verdict::kOk, tool.program, host::find_program(tool.program)});
    } catch (const host::CannotRun&) {
      findings.push_back({Verdict::kWarning, tool.program,
                          fmt::format("not in PATH; it is optional, and {}", tool.use),
                          fmt::format("apt install {}", tool.package)});
    }
  }
  return findings;
}

}  // namespace hblsim::cli::doctor
