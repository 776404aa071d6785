#include "cli/calibrate/free_params.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

bool can_be_fitted(const Param& param) {
  return !std::holds_alternative<bool*>(param.value) && !param.power_of_two && param.number() > 0;
}

bool usually_fitted(const Param& param) {
  const Unit unit = unit_of_key(param.key);
  if (param.basis != Basis::kAssumed || (unit != Unit::kNanoseconds && unit != Unit::kGbps)) {
    return false;
  }
  // The drivers' times lie outside what benchmarks measure, and most of the host's are the
  // simulator's own business.
  if (param.key.starts_with("host.")) return param.key == "host.store_ns";
  // Nor do they cross from switch to switch.
  if (param.key == "link.trunk_latency_ns" || param.key.starts_with("switch.re")) return false;
  return !param.key.starts_with("driver.");
}

}  // namespace

bool FreeParam::whole() const {
  return !std::holds_alternative<double*>(param_->value) &&
         !std::holds_alternative<Time*>(param_->value);
}

double FreeParam::step() const {
  constexpr double kUsual = 0.15;
  return whole() ? std::max(kUsual, std::log1p(1 / param_->number())) : kUsual;
}

std::string FreeParam::value_at(double position) const {
  if (position == 0) return param_->text();
  double value = std::stod(fmt::format("{:.4g}", param_->number() * std::exp(position)));
  if (whole()) value = std::round(value);
  return fmt::format("{}", std::clamp(value, param_->min, param_->max));
}

std::vector<FreeParam> choose_free_params(const Settings& settings, const Words& lists) {
  std::vector<const Param*> named;
  for (const std::string& list : lists) {
    for (const std::string_view key : split(list, ',')) {
      named.push_back(&settings.table.find(key));
      if (can_be_fitted(*named.back())) continue;
      throw std::invalid_argument(fmt::format(
          "{} cannot be fitted: it is zero, a switch or a power of two; try hblsim sweep",
          named.back()->key));
    }
  }
  std::vector<FreeParam> free_params;
  for (const Param& param : settings.table.params()) {
    const bool chosen =
        lists.empty() ? can_be_fitted(param) && usually_fitted(param) && !settings.given(param)
                      : std::ranges::count(named, &param) != 0;
    if (chosen) free_params.emplace_back(param);
  }
  return free_params;
}

}  // namespace hblsim::cli
