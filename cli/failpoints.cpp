// hblsim failpoints: fails each ioctl and each mmap of a program, one at a time.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/jobs.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/temp_dir.h"
#include "driver_shim/kernel/faults.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInjected = ": injected by --fault ";

// A number at the top of a report.
double report_field(const fs::path& report, std::string_view name) {
  const std::string key = fmt::format("  \"{}\": ", name);
  std::ifstream file(report);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::stod(line.substr(key.size()));
  }
  return -1;
}

// Such as "D3: ...". A program that gives up after a failed call cannot steer around these.
bool is_driver_bug(const std::string& warning) {
  return std::ranges::any_of(split(warning, ':'), [](std::string_view part) {
    return part.size() > 1 && part[0] == 'D' &&
           part.find_first_not_of("0123456789", 1) == part.npos;
  });
}

struct Outcome {
  Outcome(const fs::path& stem, int status) {
    std::ifstream file(stem.string() + ".err");
    for (std::string line; std::getline(file, line);) {
      const auto after = [&](std::string_view label) {
        const std::size_t at = line.find(label);
        return at == std::string::npos ? std::string() : line.substr(at + label.size());
      };
      if (line.find(kInjected) != std::string::npos) injected = after("] refusal: ");
      if (std::string warning = after("] warning: "); !warning.empty()) {
        if (injected.empty() || !is_driver_bug(warning)) findings.push_back(warning);
      }
      if (line.starts_with("SUMMARY: ")) findings.push_back(after(": "));  // a sanitizer's
    }
    if (status > 128) findings.push_back(fmt::format("crash: {}", strsignal(status - 128)));
    if (status == host::kTimedOut) findings.emplace_back("hang: the program did not end");
  }

  std::string injected;  // the kernel's line about the call that failed
  Words findings;
};

// Findings that differ only in their numbers, or past the first item of a list, are one.
std::string essence(const std::string& finding) {
  const std::vector<std::string_view> parts = split(finding, ';');
  std::string text = fmt::format("{}{}", parts[0], parts.size() > 1 ? parts[1] : "");
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

class Findings {
 public:
  // An empty `fault` is the run without one, which comes first.
  void add(const std::string& fault, const Outcome& outcome) {
    for (const std::string& text : outcome.findings) {
      // A crash or a hang says nothing of itself, so the verb that failed tells them apart.
      const bool bare = text.starts_with("crash: ") || text.starts_with("hang: ");
      const std::string where =
          bare ? outcome.injected.substr(0, outcome.injected.find(kInjected)) : "";
      const auto [place, fresh] = places_.emplace(essence(text + where), list_.size());
      if (fresh) list_.push_back({text, outcome.injected});
      Words& faults = list_[place->second].faults;
      if (faults.empty() || (!faults.front().empty() && faults.back() != fault)) {
        faults.push_back(fault);
      }
    }
  }

  void print() const {
    for (const Finding& finding : list_) {
      const Words& faults = finding.faults;
      if (faults.front().empty()) {
        fmt::print("{}\n  with no fault\n", finding.text);
        continue;
      }
      fmt::print("{}\n  after {}\n", finding.text, finding.injected);
      if (faults.size() > 1) fmt::print("  at {} points in all\n", faults.size());
    }
  }

  std::size_t size() const { return list_.size(); }

 private:
  struct Finding {
    std::string text;
    std::string injected;
    Words faults{};
  };

  std::vector<Finding> list_;
  std::map<std::string, std::size_t> places_;
};

}  // namespace

int execute(const FailpointsOptions& options) {
  const unsigned width = parse_jobs(options.jobs);
  const auto spec = [&](std::string_view call, std::uint64_t nth) {
    return fmt::format("{},nth={},errno={}", call, nth, options.error);
  };
  kernel::CallFault::parse(spec("ioctl", 1));
  // Ours come first, so that the user's own win.
  const auto arguments = [&](Words ours) {
    ours.insert(ours.begin(), "run");
    ours.insert(ours.end(), options.run_words.begin(), options.run_words.end());
    ours.emplace_back("--");
    ours.insert(ours.end(), options.command.begin(), options.command.end());
    return ours;
  };
  const RunOptions given = std::get<RunOptions>(parse_command_line(arguments({})));
  for (const Output& output : outputs_of(given)) {
    if (output.kind == Output::Kind::kShared) continue;
    throw std::invalid_argument("failpoints makes many runs, so it takes no " + output.role);
  }
  check(given);
  note_no_effect(given.given, {"--budget", "--dump-at", "--log", "--quiet"},
                 "on failpoints, which does not show what its runs print");

  const TempDir folder;
  const fs::path plain = folder.path() / "plain";
  const fs::path report = folder.path() / "report.json";
  int plain_status = 0;
  run_jobs(
      1, 1,
      [&](std::size_t) {
        return Job{arguments({"--report", report}), plain};
      },
      [&](std::size_t, int status) { plain_status = status; });
  const bool only_warned = plain_status == host::kSimulatorFailed && given.strict &&
                           report_field(report, "warnings") > 0;
  if (plain_status != 0 && !only_warned) {
    throw std::runtime_error(fmt::format("the command must succeed with no fault, but gave {}{}",
                                         plain_status, last_errors(plain)));
  }

  Words faults;
  for (const std::string call : {"ioctl", "mmap"}) {
    const auto count = static_cast<std::uint64_t>(std::max(report_field(report, call + "s"), 0.0));
    for (std::uint64_t nth = 1; nth <= count; ++nth) faults.push_back(spec(call, nth));
  }
  if (faults.empty()) throw std::runtime_error("the command made no ioctl or mmap on a card");

  // Long enough for a program's own timeouts to end a wait for a peer that has given up.
  const std::string timeout =
      fmt::format("{:.0f}ns", 2 * report_field(report, "sim_time_ns") + 30e9);
  std::vector<std::optional<Outcome>> outcomes(faults.size());
  Progress progress("failpoints", faults.size());
  const auto stem = [&](std::size_t i) { return folder.path() / std::to_string(i); };
  run_jobs(
      faults.size(), width,
      [&](std::size_t i) {
        return Job{arguments({"--timeout", timeout, "--fault", faults[i]}), stem(i)};
      },
      [&](std::size_t i, int status) {
        outcomes[i].emplace(stem(i), status);
        progress.advance();
      });
  progress.erase();

  Findings findings;
  findings.add("", Outcome(plain, 0));
  std::size_t missed = 0;
  for (std::size_t i = 0; i < faults.size(); ++i) {
    findings.add(faults[i], *outcomes[i]);
    if (outcomes[i]->injected.empty()) ++missed;
  }
  findings.print();
  fmt::print("failure points tried: {}; findings: {}\n", faults.size() - missed, findings.size());
  if (missed != 0) {
    throw std::runtime_error(fmt::format(
        "{} points were never reached: the command does not make the same calls each time",
        missed));
  }
  return findings.size() == 0 ? 0 : host::kSimulatorFailed;
}

}  // namespace hblsim::cli
