#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/analysis.h"
#include "cli/ending.h"
#include "cli/options.h"
#include "sim/probes/active_time.h"
#include "sim/probes/capture.h"
#include "sim/probes/output_file.h"
#include "sim/probes/trace_hash.h"
#include "sim/probes/trace_log.h"

namespace hblsim::cli {

// The observers that a command asked for, with their files open. The others cost nothing.
struct Observers {
  // Throws if a file cannot be written.
  Observers(const RunOptions& options, const Settings& settings, Cluster& cluster, Log& log,
            Probes& probes);
  Observers(const Observers&) = delete;
  Observers& operator=(const Observers&) = delete;

  // Finishes all files but the two below.
  void close(Ending& ending);
  // Those of --html and --report. They hold the exit status, and so come last.
  void write_reports(Ending& ending, const std::function<std::string()>& json);

  ActiveTime active_time;
  TraceHash trace_hash;
  TraceLog trace_log;
  std::optional<Capture> capture;
  std::optional<Analysis> analysis;
  std::optional<OutputFile> report;
  std::optional<OutputFile> html;
  std::string html_path;
};

}  // namespace hblsim::cli
