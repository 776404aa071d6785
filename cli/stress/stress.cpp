// hblsim stress
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/rtl.h"
#include "cli/stress/campaign.h"
#include "cli/stress/traffic_run.h"
#include "sim/config/text.h"
#include "sim/core/model_events.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

using Names = std::set<std::string_view>;

void note_all_but(const StressOptions& options, const Names& used, std::string_view where) {
  std::set<std::string> unused(options.run.given.begin(), options.run.given.end());
  std::erase_if(unused, [&](const std::string& name) { return used.contains(name); });
  note_no_effect(options.run.given, {unused.begin(), unused.end()}, where);
}

// Gives true if that fails the run.
bool report_coverage(const StressOptions& options, const Results& results) {
  constexpr std::size_t kMaxNamed = 8;
  const std::vector<std::string> missed = results.missed_points();
  const bool uncovered = options.full_coverage && !missed.empty();
  if (options.run.quiet && !uncovered && results.failures() == 0) return false;
  const std::size_t planned = results.planned_points();
  fmt::print(stderr, "hblsim: cases: {} passed, {} failed; test plan: {} of {} points hit\n",
             results.cases.size() - results.failures(), results.failures(), planned - missed.size(),
             planned);
  if (uncovered || (!missed.empty() && missed.size() <= kMaxNamed)) {
    fmt::print(stderr, "hblsim: not hit: {}\n", fmt::join(missed, ", "));
  }
  return uncovered;
}

constexpr std::string_view kHung =
    "hblsim: the case fails the hang check: --cpu-limit is used up\n";
volatile std::sig_atomic_t cpu_time_is_up = 0;

// The signal comes each second. A run that has not stopped by the second one has no next event.
void on_cpu_limit(int /*signal*/) {
  const bool first = cpu_time_is_up == 0;
  cpu_time_is_up = 1;
  if (first) return;
  std::ignore = write(STDERR_FILENO, kHung.data(), kHung.size());
  _exit(host::kSimulatorFailed);
}

void stop_if_hung() {
  if (cpu_time_is_up == 0) return;
  throw std::runtime_error(std::string(trim(kHung.substr(kHung.find(' ')))));
}

int check_alone(const StressOptions& options) {
  note_no_effect(options.run.given, {"--jobs", "--no-shrink", "--fail-fast"},
                 "on a file that runs alone; with --out it is a campaign");
  // Someone who watches one case, perhaps with waves, gets no limit unasked.
  std::optional<ModelEvents::Watcher> hang_check;
  if (std::ranges::count(options.run.given, "--cpu-limit") != 0) {
    std::signal(SIGXCPU, on_cpu_limit);
    hang_check.emplace(stop_if_hung);
    limit_cpu_time(options);
  }
  RunOptions run = options.run;
  run.traffic = options.files.front();
  const auto judge = [&](const CheckedRun& passed) {
    const Results one{.cases = {{0, {.chip = passed.chip, .coverage = passed.checked.coverage}}}};
    return options.full_coverage && report_coverage(options, one) ? host::kSimulatorFailed : 0;
  };
  const CheckedRun outcome = check_traffic(run, read_case(run, *run.traffic), *run.traffic, judge);
  const auto& failure = outcome.checked.failure;
  // The RTL's scoreboard has spoken for itself.
  if (failure && failure->check != "scoreboard" && failure->check != "exercise") {
    fmt::print(stderr, "hblsim: {} fails the {} check: {}\n", *run.traffic, failure->check,
               failure->message);
  } else if (outcome.status == 0) {
    const auto count = [&](const char* point) {
      const auto found = outcome.checked.coverage.find(point);
      return found == outcome.checked.coverage.end() ? 0 : found->second;
    };
    fmt::print(stderr,
               "hblsim: {} passes; of the bytes written, {} were checked, and {} cannot be known\n",
               *run.traffic, count("memory.checked_bytes"), count("memory.unknown_bytes"));
  }
  return outcome.status;
}

fs::path make_folder(const StressOptions& options, const std::vector<Input>& inputs = {}) {
  fs::path folder = options.out.value_or("stress");
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw std::invalid_argument(
        fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
  std::vector<Output> outputs = outputs_of(options.run);
  for (const char* name : {"junit.xml", "coverage.csv"}) {
    outputs.push_back({"--out", folder / name, Output::Kind::kReplaced});
  }
  check_outputs(outputs, inputs);
  return folder;
}

int conclude(const StressOptions& options, const Results& results, const fs::path& folder) {
  results.write_reports(folder);
  const bool uncovered = report_coverage(options, results);
  if (!options.run.quiet) {
    fmt::print(stderr, "{}hblsim: wrote {} and {}\n", coverage_summary(options.run.rtl),
               (folder / "junit.xml").string(), (folder / "coverage.csv").string());
  }
  return results.failures() != 0 || uncovered ? host::kSimulatorFailed : 0;
}

int merge(const StressOptions& options) {
  if (options.seeds || options.shard) {
    throw std::invalid_argument("--merge takes folders, and finds the seeds there");
  }
  note_all_but(options, {"--merge", "--out", "--full-coverage", "--quiet", "--rtl-coverage"},
               "with --merge, which runs nothing");
  Results results;
  for (const std::string& part :
       options.files.empty() ? Words{options.out.value_or("stress")} : options.files) {
    results.merge(part);
  }
  if (results.cases.size() != results.total) {
    throw std::invalid_argument(fmt::format("{} of {} cases are missing; has every part ended?",
                                            results.total - results.cases.size(), results.total));
  }
  return conclude(options, results, make_folder(options));
}

}  // namespace

int execute(const StressOptions& options) {
  if (options.merge) return merge(options);
  const bool alone = options.files.size() == 1 && !options.seeds && !options.out && !options.shard;
  if (alone && !options.print) return check_alone(options);
  if (options.observer) {
    throw std::invalid_argument(
        fmt::format("{} needs one case that runs alone: save it with --seeds N --print, and name "
                    "that file, with no --out",
                    *options.observer));
  }

  const Shard shard = blame("--shard", [&] { return Shard::parse(options.shard.value_or("0/1")); });
  Campaign campaign(options);
  if (options.print) {
    if (campaign.size() != 1)
      throw std::invalid_argument("--print takes one seed, as in --seeds 7");
    Names used{"--print", "--seeds", "--set", "--fault"};
    if (options.files.empty())
      used.insert({"--chip", "--config", "--rtl", "--topology", "--servers", "--fabric"});
    if (options.files.empty() && !options.seeds) used.insert("--seed");
    note_all_but(options, used, "with --print, which runs nothing");
    fmt::print("{}", campaign.text(0));
    return 0;
  }

  note_no_effect(options.run.given, {"--budget"},
                 "in a campaign; run one case alone, with no --out");
  if (options.shard)
    note_no_effect(options.run.given, {"--full-coverage"}, "on one part; give it to --merge");
  const fs::path folder = make_folder(options, campaign.inputs());
  const Results results = campaign.run(shard);
  if (!options.shard) Results::remove_parts(folder);
  results.write_part(folder, shard.index, shard.count);
  campaign.explain_failures(results, folder);
  if (!options.shard) return conclude(options, results, folder);
  if (options.run.quiet && results.failures() == 0) return 0;
  fmt::print(stderr,
             "hblsim: cases: {} passed, {} failed; when all parts have ended: hblsim stress --out "
             "{} --merge [PART...]\n",
             results.cases.size() - results.failures(), results.failures(), folder.string());
  return results.failures() == 0 ? 0 : host::kSimulatorFailed;
}

}  // namespace hblsim::cli
