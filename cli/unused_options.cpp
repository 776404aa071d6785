#include "cli/unused_options.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/messages.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

// A replay's first settings are those of the recorded run.
bool changed_now(const RunOptions& options, const Settings& settings, const Param& param) {
  if (!settings.given(param) || !options.recording) return settings.given(param);
  const Words& sets = options.model.sets;
  return std::any_of(sets.end() - std::ranges::count(options.given, "--set"), sets.end(),
                     [&](const std::string& assignment) {
                       return &settings.table.find(split(assignment, '=')[0]) == &param;
                     });
}

void note_those_of_programs(const RunOptions& options, const Settings& settings) {
  const char* const where = options.recording  ? "on a replay, which runs no programs"
                            : options.workload ? "on a workload, which runs no programs"
                                               : "on a traffic file, which runs no programs";
  if (!options.workload) note_no_effect(options.given, {"-n"}, where);
  note_no_effect(options.given, {"--provider", "--cpu", "--cpu-time"}, where);
  for (const Param& param : settings.table.params()) {
    const bool of_programs = param.key.starts_with("host.") || param.key.starts_with("driver.");
    const bool noted =
        param.key == "host.cpu_scale" && std::ranges::count(options.given, "--cpu-time") != 0;
    if (of_programs && !noted && changed_now(options, settings, param)) {
      note(fmt::format("{} has no effect {}", param.key, where));
    }
  }
  Words topics;
  for (const std::string& filter : options.log_filters) {
    for (const std::string_view name : split(filter, ',')) {
      topics.push_back("--log=" + lower_case(name));
    }
  }
  note_no_effect(topics, {"--log=process", "--log=ioctl"}, where);
}

void note_those_of_the_fabric(const RunOptions& options, const Settings& settings,
                              const Topology& topology) {
  const SwitchParams& hub = settings.fabric.ethernet_switch;
  const auto needs = [&](bool has, std::string_view what, const Words& prefixes) {
    for (const Param& param : settings.table.params()) {
      const auto matches = [&](const std::string& prefix) { return param.key.starts_with(prefix); };
      if (has || std::ranges::none_of(prefixes, matches) || !changed_now(options, settings, param))
        continue;
      note(fmt::format("{} has no effect without {}", param.key, what));
    }
  };
  const std::string fabric = lower_case(options.fabric.value_or("switch"));
  needs(fabric != "switch", "--fabric leaf-spine or fat-tree", {"fabric."});
  needs(fabric != "leaf-spine", "--fabric fat-tree", {"fabric.pod_leaves"});
  needs(!topology.trunks.empty(), "cables between switches",
        {"link.trunk_latency", "switch.spray", "switch.reroute"});
  needs(hub.spray, "switch.spray", {"switch.resequence"});
  needs(hub.classes, "switch.classes", {"switch.lossless_classes", "switch.strict_priority"});
  needs(hub.shared_bytes != 0, "switch.shared_bytes", {"switch.shared_alpha"});
  needs(hub.ecn_full_bytes != 0, "switch.ecn_full_bytes", {"switch.ecn_probability"});
}

}  // namespace

void note_unused_options(const RunOptions& options, const Settings& settings,
                         const Workload& workload, const Topology& topology) {
  if (options.command.empty()) note_those_of_programs(options, settings);
  if (!options.workload)
    note_no_effect(options.given, {"--algorithm", "--cc", "--qp-timeout"},
                   "without --workload; hbl_perf takes its own, after its name");
  const Param& backlog = settings.table.find("cq_writer.backlog_entries");
  if (settings.chip().chip == Chip::kNext && changed_now(options, settings, backlog)) {
    note(backlog.key + " has no effect on next");
  }
  note_those_of_the_fabric(options, settings, topology);
  const bool switches_draw =
      !topology.trunks.empty() || settings.fabric.ethernet_switch.ecn_full_bytes != 0;
  if (options.faults.empty() && !workload.uses_seed() && !switches_draw) {
    note_no_effect(options.given, {"--seed"}, "on a run with no fault and nothing else random");
  }
}

}  // namespace hblsim::cli
