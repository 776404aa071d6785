#pragma once

#include <optional>

#include "cli/analysis/analysis.h"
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

  ActiveTime active_time;
  TraceHash trace_hash;
  TraceLog trace_log;
  std::optional<Capture> capture;
  std::optional<Analysis> analysis;
  std::optional<OutputFile> report;
  std::optional<OutputFile> html;
};

}  // namespace hblsim::cli
