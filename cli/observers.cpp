#include "cli/observers.h"

namespace hblsim::cli {

Observers::Observers(const RunOptions& options, const Settings& settings, Cluster& cluster,
                     Log& log, Probes& probes)
    : active_time(probes), trace_log(settings.chip(), log) {
  if (trace_log.wanted()) probes.add(trace_log);
  if (options.pcap) probes.add(capture.emplace(*options.pcap));
  if (Analysis::wanted(options)) analysis.emplace(options, settings, cluster, active_time, probes);
  if (options.report) report.emplace(*options.report);
  if (options.html) html.emplace(*options.html);
  if (report || html) probes.add(trace_hash);
}

}  // namespace hblsim::cli
