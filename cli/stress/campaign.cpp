#include "cli/stress/campaign.h"

#include <fmt/ranges.h>
#include <malloc.h>
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <set>
#include <stdexcept>

#include "cli/about.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/rtl.h"
#include "cli/settings.h"
#include "cli/stress/traffic_run.h"
#include "cli/workload.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/fabric/fault.h"
#include "sim/probes/output_file.h"
#include "testbench/stress/generate.h"
#include "testbench/stress/shrink.h"

namespace hblsim::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kSeedLimit = 10'000'000;
constexpr std::size_t kMaxShown = 10;
constexpr std::size_t kMaxShrunk = 3;
constexpr std::chrono::seconds kShrinkTime{120};
// Not a check: the case or the options were refused.
constexpr const char* kRefused = "refused";

constexpr int kNoRoomForResult = 99;  // an exit status

struct Enough {};

CaseResult check_in_child(RunOptions options, const std::string& text, const std::string& name) {
  CaseResult result{name};
  try {
    const auto chip = stress::Preamble::parse(text, name).chip;
    result.chip = chip ? lower_case(*chip) : Settings(options.model).chip().name;
    options.quiet = true;
    options.model.sets.clear();
    options.faults.clear();
    CheckedRun run = check_traffic(options, text, name);
    result.coverage = std::move(run.checked.coverage);
    if (run.status != 0) result = {name, result.chip, "strict", "there was a warning"};
    if (run.checked.failure)
      result = {name, result.chip, run.checked.failure->check, run.checked.failure->message};
  } catch (const std::invalid_argument& error) {
    result = {name, result.chip, kRefused, error.what()};
  } catch (const std::exception&) {
    result = {name, result.chip, "crash", explain(std::current_exception())};
  }
  return result;
}

// A few are long enough to overflow a count of 16 bits.
std::string exercises(unsigned seed) {
  std::string text;
  for (const std::string_view block : rtl::kBlocks) {
    const bool long_one = block == "cq_writer" && seed % 25 == 0;
    text += fmt::format("exercise {} count={}\n", block, long_one ? 80'000 : 2000);
  }
  return text;
}

unsigned cpu_limit_s(const StressOptions& options) {
  return parse_index("--cpu-limit", options.cpu_limit, 1'000'000);
}

}  // namespace

void limit_cpu_time(const StressOptions& options) {
  const unsigned seconds = cpu_limit_s(options);
  const rlimit cpu{seconds, seconds + 5};
  if (seconds != 0) setrlimit(RLIMIT_CPU, &cpu);
}

Campaign::Campaign(const StressOptions& options)
    : options_(options),
      cpu_limit_s_(cpu_limit_s(options)),
      abilities_(abilities_of(options.run.rtl)) {
  const Settings checked(options.run.model);
  for (const std::string& spec : options.run.faults) Fault::parse(spec);
  for (const std::string& file : options.files) file_texts_.push_back(read_case(options.run, file));
  const bool one_seed = options.run.seed_given && options.files.empty();
  if (options.seeds || options.files.empty()) {
    const std::string list = options.seeds.value_or(one_seed ? options.run.seed : "1-100");
    seeds_ = blame("--seeds", [&] { return parse_indices("seed", list, kSeedLimit); });
    // What is refused for one seed is refused before any runs.
    text(file_texts_.size());
  }
}

std::string Campaign::name(std::size_t number) const {
  if (number < options_.files.size()) return options_.files[number];
  return fmt::format("seed-{}", seeds_[number - options_.files.size()]);
}

std::string Campaign::text(std::size_t number) const {
  const RunOptions& run = options_.run;
  std::string text;
  if (number < file_texts_.size()) {
    text = file_texts_[number] + '\n';
  } else {
    // A config file may name the chip.
    const unsigned seed = seeds_[number - file_texts_.size()];
    const bool chosen = run.model.chip || !run.model.configs.empty() ||
                        (!run.rtl.specs.empty() && !abilities_.has_gaudi3_logic);
    const ChipFacts* chip = seed % 2 == 1 ? &kGaudi2 : &kGaudi3;
    if (chosen) chip = Settings(run.model).card.chip;
    const bool legacy_checks =
        chip->chip != Chip::kNext &&
        abilities_.legacy_checks.value_or(Settings(run.model).card.legacy_checks);
    text = stress::generate(*chip, chosen_topology(run, *chip), seed, legacy_checks,
                            abilities_.only_writes);
    if (!run.rtl.specs.empty()) text += exercises(seed);
  }
  const auto add = [&](const char* verb, std::string value) {
    std::erase(value, ' ');
    text += fmt::format("{} {}\n", verb, value);
  };
  for (const std::string& setting : run.model.sets) add("set", setting);
  for (const std::string& fault : run.faults) add("fault", fault);
  return text;
}

// Those that a case's file cannot hold.
Words Campaign::other_options() const {
  const RunOptions& run = options_.run;
  Words words;
  const auto add = [&](const char* name, const std::optional<std::string>& value) {
    if (value) words.insert(words.end(), {name, *value});
  };
  for (const std::string& config : run.model.configs) add("--config", config);
  for (const std::string& spec : run.rtl.specs) add("--rtl", spec);
  if (!options_.files.empty()) add("--chip", run.model.chip);
  if (run.seed_given) add("--seed", run.seed);
  if (run.strict) words.emplace_back("--strict");
  add("--topology", run.topology);
  add("--servers", run.servers);
  add("--fabric", run.fabric);
  add("--timeout", run.timeout);
  return words;
}

// A file that was `saved` has taken in --set and --fault.
std::string Campaign::command_for(const CaseResult& result, const std::string& path,
                                  bool saved) const {
  Words words = other_options();
  if (!saved) {
    for (const std::string& set : options_.run.model.sets)
      words.insert(words.end(), {"--set", set});
    for (const std::string& fault : options_.run.faults)
      words.insert(words.end(), {"--fault", fault});
  }
  if (result.check == "hang") words.insert(words.end(), {"--cpu-limit", options_.cpu_limit});
  words.push_back(path.starts_with('-') ? "./" + path : path);
  std::string command = "hblsim stress";
  for (const std::string& word : words) command += ' ' + for_shell(word);
  return command;
}

std::string Campaign::describe() const {
  const RunOptions& run = options_.run;
  std::string words = fmt::format("hblsim {} stress", kVersion);
  if (!seeds_.empty())
    words +=
        " --seeds " + options_.seeds.value_or(fmt::format("{}-{}", seeds_.front(), seeds_.back()));
  if (run.model.chip && options_.files.empty()) words += " --chip " + *run.model.chip;
  for (const std::string& setting : run.model.sets) words += " --set " + setting;
  for (const std::string& fault : run.faults) words += " --fault " + fault;
  for (const std::string& word : other_options()) words += ' ' + word;
  for (const std::string& file : options_.files) words += ' ' + file;

  Words prints;
  for (std::size_t i = 0; i < file_texts_.size(); ++i) {
    prints.push_back(options_.files[i] + '=' + fingerprint(file_texts_[i]));
  }
  for (const Input& input : inputs_of(run)) {
    prints.push_back(input.path.string() + '=' + fingerprint_of_file(input.path));
  }
  if (prints.empty()) return words;
  return fmt::format("{}{}{}", words, Results::kFingerprints, fmt::join(prints, ", "));
}

std::vector<Input> Campaign::inputs() const {
  std::vector<Input> all = inputs_of(options_.run);
  for (const std::string& file : options_.files) all.push_back({"the traffic file", file});
  return all;
}

Job Campaign::job(std::size_t slot, const std::function<std::string()>& text,
                  const std::string& name) const {
  const fs::path stem = scratch_.path() / std::to_string(slot);
  const auto action = [this, stem, text, name] {
    // A case is short, and would spend half its time giving memory back and getting it again.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    const rlimit no_core{0, 0};
    limit_cpu_time(options_);
    setrlimit(RLIMIT_CORE, &no_core);
    const std::string line = check_in_child(options_.run, text(), name).line();
    try {
      replace_file(stem.string() + ".result", line);
      return 0;
    } catch (const std::runtime_error&) {
      return kNoRoomForResult;
    }
  };
  return {{}, stem, action};
}

CaseResult Campaign::collect(std::size_t slot, int status) const {
  const fs::path stem = scratch_.path() / std::to_string(slot);
  CaseResult result{.check = "crash", .message = std::string(trim(last_errors(stem)))};
  if (status == 0) {
    result = CaseResult::parse(read_text_file(stem.string() + ".result"));
  } else if (status == kNoRoomForResult) {
    throw std::runtime_error(
        fmt::format("cannot write in {}; is the disk full?", scratch_.path().string()));
  } else if (status == 128 + SIGXCPU) {
    result = {.check = "hang",
              .message = fmt::format("it was still running after {} s of CPU time", cpu_limit_s_)};
  } else if (status > 128) {
    result.message = fmt::format("{}; {}", strsignal(status - 128), result.message);
  }
  for (const char* extension : {".out", ".err", ".result"}) fs::remove(stem.string() + extension);
  return result;
}

Results Campaign::run(Shard shard) {
  Results results{describe(), size()};
  std::vector<std::size_t> numbers;
  for (std::size_t number = shard.index; number < size(); number += shard.count)
    numbers.push_back(number);

  Progress progress("stress", numbers.size());
  std::size_t failures = 0;
  const auto start = [&](std::size_t i) {
    return job(
        i, [this, number = numbers[i]] { return text(number); }, name(numbers[i]));
  };
  const auto done = [&](std::size_t i, int status) {
    CaseResult& result = results.cases[numbers[i]] = collect(i, status);
    if (result.check == kRefused) throw std::invalid_argument(result.message);
    if (result.name.empty()) {
      result.name = name(numbers[i]);
      result.chip = stress::Preamble::parse(text(numbers[i]), result.name)
                        .chip.value_or(std::string(Settings(options_.run.model).chip().name));
    }
    if (!result.passed() && ++failures <= kMaxShown) {
      progress.erase();
      fmt::print(stderr, "hblsim: {} ({}) fails the {} check: {}\n", result.name, result.chip,
                 result.check, result.message);
    }
    if (!result.passed() && options_.fail_fast) throw Enough{};
    progress.advance();
  };
  try {
    run_jobs(numbers.size(), parse_jobs(options_.jobs), start, done);
  } catch (const Enough&) {  // NOLINT(bugprone-empty-catch): it only ends the jobs
  }
  return results;
}

CaseResult Campaign::try_case(const std::string& text, const std::string& name) const {
  CaseResult result;
  run_jobs(
      1, 1,
      [&](std::size_t) {
        return job(
            size(), [&] { return text; }, name);
      },
      [&](std::size_t, int status) { result = collect(size(), status); });
  return result;
}

std::string Campaign::shrunk(const std::string& text, const std::string& check) const {
  const auto deadline = std::chrono::steady_clock::now() + kShrinkTime;
  return stress::shrink(text, [&](const std::string& candidate) {
    return std::chrono::steady_clock::now() < deadline &&
           try_case(candidate, "case").check == check;
  });
}

void Campaign::explain_failures(const Results& results, const fs::path& folder) {
  // A case that an earlier campaign saved may have been edited, and be an input now.
  // And two files may have one name.
  std::set<std::string> saved;
  const auto save = [&](std::string& path, const std::string& contents) {
    const auto names_it = [&](const std::string& file) {
      std::error_code ignored;
      return fs::equivalent(file, path, ignored);
    };
    while (std::ranges::any_of(options_.files, names_it) || !saved.insert(path).second) {
      path = fs::path(path).replace_extension(".new.traffic");
    }
    replace_file(path, contents);
  };
  std::size_t failures = 0;
  for (const auto& [number, result] : results.cases) {
    if (result.passed() || ++failures > kMaxShown) continue;
    const bool is_file = number < options_.files.size();
    const std::string stem =
        folder / (is_file ? fs::path(result.name).stem().string() : result.name);
    std::string path = is_file ? result.name : stem + ".traffic";
    if (!is_file) save(path, text(number));
    if (options_.shrink && failures <= kMaxShrunk) {
      const std::string small = shrunk(text(number), result.check);
      path = stem + ".shrunk.traffic";
      const std::string message = try_case(small, path).message;
      save(path, fmt::format("{}# {}\n", small, fmt::join(split(message, '\n'), "\n# ")));
      fmt::print(stderr, "hblsim: {} shrinks to {} lines, where {}\n", result.name,
                 std::ranges::count(small, '\n'), message);
    }
    fmt::print(stderr, "hblsim: to run it alone: {}\n",
               command_for(result, path, saved.contains(path)));
  }
}

}  // namespace hblsim::cli
