#include "cli/observers.h"

#include "analysis/html.h"

namespace hblsim::cli {

Observers::Observers(const RunOptions& options, const Settings& settings, Cluster& cluster,
                     Log& log, Probes& probes)
    : active_time(probes), trace_log(settings.chip(), log) {
  if (trace_log.wanted()) probes.add(trace_log);
  if (options.pcap) probes.add(capture.emplace(*options.pcap));
  if (Analysis::wanted(options)) analysis.emplace(options, settings, cluster, active_time, probes);
  if (options.report) report.emplace(*options.report);
  if (options.html) html.emplace(html_path = *options.html);
  if (report || html) probes.add(trace_hash);
}

void Observers::close(Ending& ending) {
  if (analysis) analysis->close(ending);
  if (capture) ending.attempt([&] { capture->close(); });
}

void Observers::write_reports(Ending& ending, const std::function<std::string()>& json) {
  const auto write_html = [&] {
    html->write(html_page(json()));
    html->close();
  };
  const auto write_report = [&] {
    report->write(json());
    report->close();
  };
  const bool has_html = html && ending.attempt(write_html);
  if (!report || ending.attempt(write_report)) return;
  // The page must tell of that failure too.
  if (!has_html || !std::filesystem::is_regular_file(html_path)) return;
  html.emplace(html_path);
  write_html();
}

}  // namespace hblsim::cli
