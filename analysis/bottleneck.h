// What limits a run. docs/reference/reports.md gives the rules.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/budget.h"
#include "analysis/remedies.h"
#include "analysis/utilisation.h"
#include "analysis/waits.h"

namespace hblsim {

struct Suspect {
  std::string_view name;
  std::string reason;
  double share = 0;  // of the run's time that it accounts for; shares overlap
};

struct Evidence {
  std::span<const Load> loads;  // busiest first
  const Budget& budget;
  const Waits& waits;
  const Cluster& cluster;
  const CardParams& card;
  const Remedies& remedies;
  Time active_time;
  bool paced;  // work arrives at set times, whatever became of earlier work
};

// The first is the verdict, and each name comes once.
std::vector<Suspect> find_suspects(const Evidence& evidence);

}  // namespace hblsim
