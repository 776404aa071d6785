#include "cli/what_if.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "analysis/json_input.h"
#include "cli/jobs.h"
#include "cli/settings.h"
#include "cli/temp_dir.h"
#include "driver_shim/kernel/faults.h"
#include "sim/config/text.h"
#include "sim/fabric/fault.h"

namespace hblsim::cli {
namespace {

constexpr std::size_t kMostReruns = 5;

bool on_link(const std::string& spec) {
  return !kernel::CallFault::recognises(spec) && Fault::parse(spec).on_link();
}

// Gives the change in words; empty if there is none to make.
std::string improve(RunOptions& options, std::string_view suspect) {
  if (suspect == kLoss) return std::erase_if(options.faults, on_link) != 0 ? "no link faults" : "";
  if (suspect == kTrunk) return "each trunk at twice its rate";
  const Settings settings(options.model);
  const Settings defaults({std::string(settings.chip().name)});
  const Words sets = Remedies(settings.table, defaults.table).settings(suspect);
  options.model.sets.insert(options.model.sets.end(), sets.begin(), sets.end());
  return fmt::to_string(fmt::join(sets, " "));
}

// Goodput leaves out the computation before and after a workload's transfers.
double speed(const nlohmann::ordered_json& report) {
  return report.contains("step_time_ns") ? 1 / report["step_time_ns"].get<double>()
                                         : report.at("goodput_gbps").get<double>();
}

}  // namespace

RunOptions improved(RunOptions options) {
  const std::vector<std::string_view> names = Remedies::names();
  if (!options.improvements.empty()) options.unimproved = options.model;
  for (const std::string& name : options.improvements) {
    if (improve(options, names[choose("suspect to improve", name, names)]).empty()) {
      throw std::invalid_argument(fmt::format("--improve {}: there is nothing to improve", name));
    }
  }
  if (!options.rerun) return options;
  for (auto* output : {&options.html, &options.wqes, &options.timeline, &options.pcap,
                       &options.record, &options.vectors}) {
    output->reset();
  }
  options.rtl = {.specs = options.rtl.specs};
  options.dumps = options.log_filters = {};
  options.report = options.rerun;
  options.what_if = false;
  options.cpu = "auto";
  return options;
}

Topology improved(Topology topology, const RunOptions& options) {
  if (!options.unimproved) return topology;
  const auto doublings = std::ranges::count(options.improvements, kTrunk, lower_case);
  if (doublings != 0 && topology.trunks.empty())
    throw std::invalid_argument("--improve trunk: there is nothing to improve");
  // Faster ports must not bring faster trunks with them.
  const double port_gbps = Settings(*options.unimproved).card.port_gbps;
  for (Topology::Trunk& trunk : topology.trunks)
    trunk.wire.gbps = std::ldexp(trunk.wire.gbps.value_or(port_gbps), static_cast<int>(doublings));
  return topology;
}

WhatIf::WhatIf(const RunOptions& options, std::span<const Suspect> suspects,
               const nlohmann::ordered_json& report) {
  for (const Suspect& suspect : suspects) {
    RunOptions changed = options;
    const std::string change = improve(changed, suspect.name);
    if (change.empty() || std::ranges::count(reruns_, change, &Rerun::change) != 0) continue;
    if (reruns_.size() < kMostReruns) reruns_.push_back({suspect.name, change});
  }
  const TempDir folder;
  const auto stem = [&](std::size_t i) -> std::string { return folder.path() / std::to_string(i); };
  const auto job = [&](std::size_t i) {
    Words arguments = options.arguments;
    arguments.insert(arguments.begin() + 1,
                     {"--improve", std::string(reruns_[i].suspect), "--rerun", stem(i) + ".json"});
    return Job{arguments, stem(i)};
  };
  // One at a time, since the programs may use the same files.
  run_jobs(reruns_.size(), 1, job, [&](std::size_t i, int status) {
    if (status != 0) {
      reruns_[i].outcome = fmt::format("failed with status {}{}", status, last_errors(stem(i)));
      return;
    }
    const auto rerun = read_report_figures(stem(i) + ".json");
    reruns_[i].gain = speed(rerun) / speed(report) - 1;
    reruns_[i].outcome = rerun.at("bottleneck");
  });
  std::ranges::stable_sort(reruns_, std::greater<>(), &Rerun::gain);
}

void WhatIf::add_to(nlohmann::ordered_json& report) const {
  auto& list = report["what_if"] = nlohmann::ordered_json::array();
  for (const Rerun& rerun : reruns_) {
    auto& entry = list.emplace_back();
    entry = {{"suspect", rerun.suspect}, {"change", rerun.change}, {"gain", nullptr}};
    if (rerun.gain) entry["gain"] = *rerun.gain;
    entry[rerun.gain ? "bottleneck" : "failure"] = rerun.outcome;
  }
}

std::string WhatIf::summary() const {
  if (reruns_.empty()) return "hblsim: --what-if has no suspect that a parameter can improve\n";
  constexpr const char* kRow = "  {:<18}{:>9}  {:<18}{}\n";
  std::string text = "hblsim: what if each suspect were better?\n" +
                     fmt::format(kRow, "suspect", "speed", "next bottleneck", "change");
  for (const Rerun& rerun : reruns_) {
    text += rerun.gain
                ? fmt::format(kRow, rerun.suspect, fmt::format("{:+.1f}%", 100 * *rerun.gain),
                              rerun.outcome, rerun.change)
                : fmt::format("  {:<18}{}\n", rerun.suspect, rerun.outcome);
  }
  return text;
}

}  // namespace hblsim::cli
