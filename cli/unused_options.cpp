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
  const char* const where = options.recording ? "on a replay, which runs no programs"
                                              : "on a traffic file, which runs no programs";
  note_no_effect(options.given, {"-n", "--provider", "--cpu"}, where);
  for (const Param& param : settings.table.params()) {
    const bool of_programs = param.key.starts_with("host.") || param.key.starts_with("driver.");
    if (of_programs && changed_now(options, settings, param)) {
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

}  // namespace

void note_unused_options(const RunOptions& options, const Settings& settings,
                         const Workload& workload) {
  if (options.command.empty()) note_those_of_programs(options, settings);
  const Param& backlog = settings.table.find("cq_writer.backlog_entries");
  if (settings.chip().chip == Chip::kNext && changed_now(options, settings, backlog)) {
    note(backlog.key + " has no effect on next");
  }
  if (options.faults.empty() && !workload.uses_seed()) {
    note_no_effect(options.given, {"--seed"}, "on a run with no fault and nothing else random");
  }
}

}  // namespace hblsim::cli
