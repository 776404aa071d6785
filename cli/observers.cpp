#include "cli/observers.h"

#include <fmt/core.h>

#include <map>
#include <stdexcept>

namespace hblsim::cli {
namespace {

// An output must not overwrite an input or another output.
void check_distinct(const RunOptions& options) {
  namespace fs = std::filesystem;
  std::map<fs::path, const char*> users;
  const auto claim = [&](const char* flag, const std::optional<std::string>& path, bool output) {
    std::error_code error;
    if (!path || fs::is_other(*path, error)) return;
    const auto [earlier, fresh] =
        users.emplace(fs::weakly_canonical(fs::current_path() / *path, error), flag);
    if (fresh || !output) return;
    throw std::invalid_argument(
        fmt::format("{} and {} both name {}", earlier->second, flag, *path));
  };
  for (const std::string& config : options.model.configs) claim("--config", config, false);
  claim("the traffic file", options.traffic, false);
  claim("the recording", options.recording, false);
  claim("--topology", options.topology, false);
  claim("--report", options.report, true);
  claim("--record", options.record, true);
  claim("--html", options.html, true);
  claim("--wqes", options.wqes, true);
  claim("--timeline", options.timeline, true);
  claim("--pcap", options.pcap, true);
  claim("--rtl-coverage", options.rtl.coverage, true);
  claim("--waves", options.rtl.waves, true);
}

}  // namespace

Observers::Observers(const RunOptions& options, const Settings& settings, Cluster& cluster,
                     Log& log, Probes& probes)
    : trace_log(settings.chip(), log) {
  check_distinct(options);
  const bool analysed = Analysis::wanted(options, settings.chip());
  probes.add(active_time);
  if (trace_log.wanted()) probes.add(trace_log);
  if (options.pcap) probes.add(capture.emplace(*options.pcap));
  if (analysed) analysis.emplace(options, settings, cluster, active_time, probes);
  if (options.report) report.emplace(*options.report);
  if (options.html) html.emplace(*options.html);
  if (report || html) probes.add(trace_hash);
}

}  // namespace hblsim::cli
