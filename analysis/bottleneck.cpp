#include "analysis/bottleneck.h"

#include <fmt/core.h>

#include <algorithm>

namespace hblsim {
namespace {

constexpr double kSaturated = 0.75;

Bottleneck blame(const Load& load) {
  return {load.resource, fmt::format("{} of {} is {:.1f}% {}", load.resource, load.place(),
                                     100 * load.utilisation, load.state())};
}

std::string_view largest_stage(const Budget& budget, double (Budget::Line::*measure)() const) {
  return kStageNames[std::ranges::max_element(budget.stages, {}, measure) - budget.stages.begin()];
}

}  // namespace

Bottleneck find_bottleneck(std::span<const Load> loads, const Budget& budget) {
  if (budget.total.count() == 0) return {"none", "no WQE completed"};

  const auto server = std::ranges::find(loads, Load::Kind::kServer, &Load::kind);
  if (server != loads.end() && server->utilisation >= kSaturated) return blame(*server);

  // With no queue behind it, a full window holds nothing up.
  if (budget.total.mean_waiting_ns() < budget.total.mean_service_ns()) {
    return {"offered_load",
            fmt::format("WQEs seldom wait, so the programs set the rate; the longest stage is {}",
                        largest_stage(budget, &Budget::Line::mean_ns))};
  }
  for (const std::string_view name : Utilisation::kWindows) {
    const auto window = std::ranges::find(loads, name, &Load::resource);
    if (window != loads.end() && window->utilisation >= kSaturated) return blame(*window);
  }
  return {"none", fmt::format("no resource is saturated over the whole run; WQEs wait most in {}",
                              largest_stage(budget, &Budget::Line::mean_waiting_ns))};
}

}  // namespace hblsim
