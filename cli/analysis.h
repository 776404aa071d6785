// Where a run's time went, and what limited it. docs/reference/reports.md explains the figures.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "analysis/bottleneck.h"
#include "analysis/history.h"
#include "analysis/timeline.h"
#include "analysis/wqe_csv.h"
#include "analysis/wqe_tracker.h"
#include "cli/ending.h"
#include "cli/settings.h"
#include "cli/what_if.h"
#include "cli/workload.h"
#include "sim/probes/active_time.h"

namespace hblsim::cli {

// As pairs of a percentile and its time, under "distributions".
void add_distribution(nlohmann::ordered_json& report, const char* name, const Budget::Line& line);

class Analysis {
 public:
  static bool wanted(const RunOptions& options);

  // Opens the files of --wqes and --timeline. Throws if one cannot be written.
  Analysis(const RunOptions& options, const Settings& settings, Cluster& cluster,
           const ActiveTime& active_time, Probes& probes);

  CpuTime& cpu_time() { return cpu_time_; }
  // Once the run has ended, and before those below. `paced` is as in Evidence.
  void conclude(bool paced);
  // After that, for --what-if.
  void try_improvements(const RunOptions& options, const Figures& figures);

  void add_to(nlohmann::ordered_json& report) const;
  // For standard error: the bottleneck, and with --budget the tables. Empty if no WQE completed.
  std::string summary() const;
  void close(Ending& ending);
  // With HBLSIM_CHECK_INVARIANTS set, as it is for all tests: prints those that are broken, and
  // returns false if there are any.
  bool check_invariants() const;

 private:
  const Cluster& cluster_;
  const Settings& settings_;
  const ActiveTime& active_time_;
  bool print_tables_;
  WqeTracker tracker_;
  Budget budget_;
  Utilisation utilisation_;
  History history_;
  Waits waits_;
  CpuTime cpu_time_;
  std::vector<Load> loads_;
  std::vector<Suspect> suspects_;
  std::optional<WhatIf> what_if_;
  std::optional<WqeCsv> csv_;
  std::optional<Timeline> timeline_;
};

}  // namespace hblsim::cli
