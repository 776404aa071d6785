#include "cli/stress/traffic_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "analysis/budget.h"
#include "cli/analysis.h"
#include "cli/launch.h"
#include "cli/messages.h"
#include "cli/workload.h"
#include "sim/config/quantity.h"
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
  TrafficWorkload(const RunOptions& options, const std::string& text, const std::string& name)
      : options_(options), text_(text), name_(name) {}

  host::Launch plan(const Settings& settings) override {
    traffic_ = stress::Traffic::parse(text_, name_, settings.chip(), settings.card.legacy_checks);
    if (!settings.card.moves_payload) traffic_.leave_out_payload();
    return {.timeout = time_limit(options_)};
  }

  double back_pressure() const override { return traffic_.back_pressure; }

  Figures figures() const override {
    if (latency_.count() == 0) return {};
    const auto print = [](double ns) { return format_duration(Time{std::llround(ns * 1000)}); };
    return {
        {{"from_arrival_mean_ns", latency_.mean_ns()},
         {"from_arrival_p50_ns", latency_.percentile_ns(50)},
         {"from_arrival_p99_ns", latency_.percentile_ns(99)},
         {"from_arrival_max_ns", latency_.percentile_ns(100)},
         {"ring_wait_mean_ns", latency_.mean_waiting_ns()}},
        fmt::format("hblsim: from arrival to completion: median {}, p99 {}, longest {}; mean {}, "
                    "of which {} is the wait for a ring slot\n",
                    print(latency_.percentile_ns(50)), print(latency_.percentile_ns(99)),
                    print(latency_.percentile_ns(100)), print(latency_.mean_ns()),
                    print(latency_.mean_waiting_ns())),
        [this](nlohmann::ordered_json& report) {
          add_distribution(report, "from_arrival", latency_);
        }};
  }

 protected:
  void attach(stress::Player& player, const Model& model) {
    player.messages().on_success = [this](Time slot_wait, Time total) {
      latency_.add({total - slot_wait, slot_wait});
    };
    if (model.harness.replaces("port") || model.harness.replaces("partner"))
      player.messages().sizes_are_known = false;
  }

  stress::Coverage exercise_blocks(const Model& model) const {
    stress::Coverage coverage;
    for (const stress::Exercise& each : traffic_.exercises)
      coverage.merge(model.harness.exercise(each.block, each.requests, model.settings.card));
    return coverage;
  }

  const RunOptions& options_;
  stress::Traffic traffic_;

 private:
  bool uses_seed() const override {
    return traffic_.back_pressure != 0 || !traffic_.exercises.empty() ||
           std::ranges::any_of(traffic_.phases, [](const stress::Phase& phase) {
             return std::ranges::any_of(phase.work, &stress::Work::poisson);
           });
  }

  bool paced() const override {
    return std::ranges::any_of(traffic_.phases, [](const stress::Phase& phase) {
      return std::ranges::any_of(
          phase.work, [](const stress::Work& work) { return work.at + work.every != Time{0}; });
    });
  }

  const std::string& text_;
  const std::string& name_;
  Budget::Line latency_;
};

class Unchecked : public TrafficWorkload {
 public:
  using TrafficWorkload::TrafficWorkload;

  host::Result drive(const Model& model, const host::Launch& launch) override {
    if (model.settings.card.fast_paths) traffic_.leave_unread_buffers_empty();
    stress::Player player(traffic_, model.cluster, model.probes, model.seed);
    attach(player, model);
    // A partner may take frames anywhere.
    if (const auto why = find_uncabled(traffic_, model.cluster.topology());
        why && !model.harness.replaces("partner"))
      model.log.warn("uncabled", *why);
    const int status = play(player, launch.timeout);
    model.log.flush();
    if (const auto failure = stress::check_bytes(player.messages(), model.cluster)) {
      fmt::print(stderr,
                 "hblsim: the figures of this run are wrong, which is a bug in hblsim: {}\n",
                 failure->message);
      return {.status = host::kSimulatorFailed};
    }
    if (status == 0) exercise_blocks(model);
    return {.status = status != 0 ? status : status_of(player)};
  }

 private:
  int play(stress::Player& player, Time deadline) const {
    using Ending = stress::Player::Ending;
    const std::vector<stress::Phase>& phases = traffic_.phases;
    for (std::size_t i = 0; i < phases.size(); ++i) {
      // A plain wait need not outlast the retransmission timers, which would swamp the active time.
      const bool plain = i + 1 < phases.size() && phases[i + 1].cqs.empty() &&
                         phases[i + 1].remaps.empty() && phases[i + 1].deregistered.empty();
      if (player.play(phases[i], plain ? Ending::kRetired : Ending::kQuiet, deadline)) continue;
      if (i + 1 == phases.size() && player.unfinished() == 0) break;  // only timers are left
      fmt::print(stderr, "hblsim: the time limit is reached\n");
      return host::kTimedOut;
    }
    return 0;
  }

  int status_of(stress::Player& player) const {
    const auto& failure = player.messages().first_failure();
    if (failure) {
      fmt::print(stderr,
                 "hblsim: {}: entries that completed in error: {}; the first is of line {}, with "
                 "ibv_wc_status {}\n",
                 traffic_.name, player.messages().failures(), failure->line, failure->status);
    }
    if (player.unfinished() != 0) {
      fmt::print(stderr, "hblsim: {}: entries that never completed: {}\n", traffic_.name,
                 player.unfinished());
    }
    return failure || player.unfinished() != 0 ? 1 : 0;
  }
};

class Checking : public TrafficWorkload {
 public:
  using TrafficWorkload::TrafficWorkload;

  host::Launch plan(const Settings& settings) override {
    if (!settings.card.moves_payload)
      throw std::invalid_argument("--no-payload: stress checks the bytes; use run --traffic");
    host::Launch launch = TrafficWorkload::plan(settings);
    if (const auto why = find_uncabled(traffic_, chosen_topology(options_, settings.chip())))
      throw std::invalid_argument(*why);
    stress::require_predictable(traffic_, settings.card);
    outcome.chip = settings.chip().name;
    return launch;
  }

  host::Result drive(const Model& model, const host::Launch& launch) override {
    stress::Player player(traffic_, model.cluster, model.probes, model.seed);
    attach(player, model);
    const auto throws = model.harness.on_mismatch;
    model.harness.on_mismatch = [this, throws](const rtl::Mismatch& found) {
      outcome.checked.failure = {
          found.where == rtl::kAlone ? "exercise" : "scoreboard",
          fmt::format("{} at {:.3f} ns, {}: {} is {}, not {}", found.block, to_ns(found.at),
                      found.transaction, found.field, found.actual, found.expected)};
      throws(found);
    };
    outcome.checked =
        play_and_check(traffic_, player, model.cluster, model.settings.card, launch.timeout);
    if (outcome.checked.failure) return {.status = host::kSimulatorFailed};
    outcome.checked.coverage.merge(exercise_blocks(model));
    return {.status = judge ? judge(outcome) : 0};
  }

  Judge judge;
  CheckedRun outcome{};
};

}  // namespace

int run_traffic(const RunOptions& options) {
  if (!options.command.empty())
    throw std::invalid_argument("--traffic takes the place of the programs");
  const std::string text = read_text_file(*options.traffic);
  Unchecked workload(options, text, *options.traffic);
  return run(with_preamble(options, text, *options.traffic), workload);
}

std::string read_case(const RunOptions& options, const std::string& path) {
  std::string text = read_text_file(path);
  // Only for a seed's case, which may hide wild entries behind an error that no chip raises.
  const auto predictable = [&](bool legacy_checks) {
    try {
      const Settings settings(with_preamble(options, text, path).model);
      if (settings.card.legacy_checks || !stress::Preamble::parse(text, path).seed) return true;
      stress::require_predictable(
          stress::Traffic::parse(text, path, settings.chip(), legacy_checks), settings.card);
      return true;
    } catch (const std::invalid_argument&) {
      return false;
    }
  };
  if (predictable(false) || !predictable(true)) return text;
  note(path + " relies on a check that the chip has off, so it runs with nic.legacy_checks=true");
  return text + "\nset nic.legacy_checks=true\n";
}

CheckedRun check_traffic(const RunOptions& options, const std::string& text,
                         const std::string& name, const Judge& judge) {
  Checking workload(options, text, name);
  workload.judge = judge;
  workload.outcome.status = run(with_preamble(options, text, name), workload);
  return std::move(workload.outcome);
}

}  // namespace hblsim::cli
