#include "cli/stress/traffic_run.h"

#include <fmt/core.h>

#include <stdexcept>

#include "cli/launch.h"
#include "cli/workload.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

// The command line's values come later, and so count for more.
RunOptions with_preamble(RunOptions options, const std::string& text, const std::string& name) {
  const auto preamble = stress::Preamble::parse(text, name);
  if (preamble.chip &&
      lower_case(options.model.chip.value_or(*preamble.chip)) != lower_case(*preamble.chip)) {
    throw std::invalid_argument(
        fmt::format("{} is for {}, but --chip is {}", name, *preamble.chip, *options.model.chip));
  }
  if (preamble.chip) options.model.chip = preamble.chip;
  blame(name, [&] { return Settings({options.model.chip, {}, preamble.settings}).chip(); });
  if (preamble.seed && !options.seed_given) options.seed = *preamble.seed;
  options.model.sets.insert(options.model.sets.begin(), preamble.settings.begin(),
                            preamble.settings.end());
  options.faults.insert(options.faults.begin(), preamble.faults.begin(), preamble.faults.end());
  return options;
}

class TrafficWorkload : public Workload {
 public:
  TrafficWorkload(const std::string& text, const std::string& name, Time limit)
      : text_(text), name_(name), limit_(limit) {}

  host::Launch plan(const Settings& settings) override {
    traffic_ = stress::Traffic::parse(text_, name_, settings.chip());
    return {.timeout = limit_};
  }

 protected:
  void apply_back_pressure(const Stage& stage) const {
    if (traffic_.back_pressure == 0) return;
    stage.harness.stall = [share = traffic_.back_pressure,
                           random = stress::Random(stage.seed)]() mutable {
      return random.fraction() < share;
    };
  }

  stress::Traffic traffic_;

 private:
  const std::string& text_;
  const std::string& name_;
  Time limit_;
};

class Unchecked : public TrafficWorkload {
 public:
  using TrafficWorkload::TrafficWorkload;

  host::Result drive(const Stage& stage, const host::Launch& launch) override {
    using Ending = stress::Player::Ending;
    stress::Player player(traffic_, stage.cluster, stage.probes, stage.seed);
    apply_back_pressure(stage);
    const std::vector<stress::Phase>& phases = traffic_.phases;
    for (std::size_t i = 0; i < phases.size(); ++i) {
      // A plain wait need not outlast the retransmission timers, which would swamp the active time.
      const bool plain =
          i + 1 < phases.size() && phases[i + 1].cqs.empty() && phases[i + 1].remaps.empty();
      if (player.play(phases[i], plain ? Ending::kRetired : Ending::kQuiet, launch.timeout))
        continue;
      if (i + 1 == phases.size() && player.unfinished() == 0) break;  // only timers are left
      fmt::print(stderr, "hblsim: the time limit is reached\n");
      return {.status = host::kTimedOut};
    }
    if (player.unfinished() == 0) return {};
    stage.log.flush();
    fmt::print(stderr, "hblsim: {}: entries that never completed: {}\n", traffic_.name,
               player.unfinished());
    return {.status = 1};
  }
};

class Checking : public TrafficWorkload {
 public:
  using TrafficWorkload::TrafficWorkload;

  host::Launch plan(const Settings& settings) override {
    host::Launch launch = TrafficWorkload::plan(settings);
    stress::require_predictable(traffic_);
    return launch;
  }

  host::Result drive(const Stage& stage, const host::Launch& launch) override {
    stress::Player player(traffic_, stage.cluster, stage.probes, stage.seed);
    apply_back_pressure(stage);
    const auto throws = stage.harness.on_mismatch;
    stage.harness.on_mismatch = [this, throws](const rtl::Mismatch& found) {
      checked.failure = {"scoreboard", fmt::format("{} at {:.3f} ns, {}: {} is {}, not {}",
                                                   found.block, to_ns(found.at), found.transaction,
                                                   found.field, found.actual, found.expected)};
      throws(found);
    };
    checked = play_and_check(traffic_, player, stage.cluster, stage.settings.card, launch.timeout);
    return {.status = checked.failure ? host::kSimulatorFailed : 0};
  }

  stress::Checked checked;
};

}  // namespace

int run_traffic(const RunOptions& options) {
  if (!options.command.empty())
    throw std::invalid_argument("--traffic takes the place of the programs");
  const std::string text = read_text_file(*options.traffic);
  Unchecked workload(text, *options.traffic, time_limit(options));
  return run(with_preamble(options, text, *options.traffic), workload);
}

CheckedRun check_traffic(const RunOptions& options, const std::string& text,
                         const std::string& name) {
  Checking workload(text, name, time_limit(options));
  const int status = run(with_preamble(options, text, name), workload);
  return {status, std::move(workload.checked)};
}

}  // namespace hblsim::cli
