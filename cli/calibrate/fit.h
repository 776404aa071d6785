// Least squares with a prior, for a model that is slow to evaluate. It knows nothing of NICs.
//
// Parameters and predictions are logarithms, so errors are relative. Each parameter starts at 0,
// and is believed to lie within about a factor of three of that.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

namespace hblsim::cli {

using Vector = std::vector<double>;

struct FitProblem {
  Vector observed;
  double noise;  // the standard deviation of one observation, at least
  Vector steps;  // for each parameter, the change by which its effect is measured
  // What would be observed at each of several settings of the parameters.
  std::function<std::vector<Vector>(const std::vector<Vector>& settings)> predict;
};

struct Estimate {
  double value = 0;
  double deviation = 0;
  bool has_effect = false;  // if not, it stays at 0
  // The parameter that can best make up for a change in this one, if any can.
  std::optional<std::size_t> rival;

  // Its 95% interval is within a fifth either way. A wider one leans on the prior too much.
  bool determined() const { return has_effect && deviation < 0.1; }
};

std::vector<Estimate> fit(const FitProblem& problem);

}  // namespace hblsim::cli
