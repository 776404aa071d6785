#include "cli/calibrate/fit.h"

#include <cminpack.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <numeric>

namespace hblsim::cli {
namespace {

constexpr double kPriorDeviation = 1.1;  // ln 3

// Levenberg-Marquardt over the parameters that have an effect. The residuals are the observations'
// errors, then the parameters' distances from 0, each in its own deviations.
class Solver {
 public:
  Solver(const FitProblem& problem, std::vector<std::size_t> active)
      : problem_(problem), active_(std::move(active)) {}

  // Row j is the change of each prediction with active parameter j.
  std::vector<Vector> slopes(const double* x) const {
    std::vector<Vector> settings(active_.size() + 1, setting(x));
    for (std::size_t j = 0; j < active_.size(); ++j) settings[j][active_[j]] += step(j);
    std::vector<Vector> rows = problem_.predict(settings);
    for (std::size_t j = 0; j < active_.size(); ++j) {
      for (std::size_t i = 0; i < observations(); ++i) {
        rows[j][i] = (rows[j][i] - rows.back()[i]) / step(j);
      }
    }
    rows.pop_back();
    return rows;
  }

  void solve(std::vector<Estimate>& estimates) {
    const std::size_t n = active_.size();
    const std::size_t m = observations() + n;
    const int columns = static_cast<int>(n);
    const int rows = static_cast<int>(m);
    Vector x(n);
    Vector residuals(m);
    Vector matrix(m * n);
    Vector scales(n, 1);
    std::vector<Vector> work(5, Vector(m));
    std::vector<int> pivots(n);
    int evaluations = 0;
    int jacobians = 0;
    // Each evaluation is many runs, and the noise is far above these tolerances.
    constexpr double kTolerance = 0.01;
    constexpr int kMaxEvaluations = 20;
    constexpr double kFirstStep = 1;
    lmder(callback, this, rows, columns, x.data(), residuals.data(), matrix.data(), rows,
          kTolerance, kTolerance, 0, kMaxEvaluations, scales.data(), 2, kFirstStep, 0, &evaluations,
          &jacobians, pivots.data(), work[0].data(), work[1].data(), work[2].data(), work[3].data(),
          work[4].data());
    if (failure_) std::rethrow_exception(failure_);
    covar(columns, matrix.data(), rows, pivots.data(), 0, work[0].data());
    const auto covariance = [&](std::size_t a, std::size_t b) { return matrix[a * m + b]; };

    // Errors beyond the stated noise widen every estimate.
    double squares = 0;
    for (std::size_t i = 0; i < observations(); ++i) squares += residuals[i] * residuals[i];
    auto freedom = static_cast<double>(observations());
    for (std::size_t j = 0; j < n; ++j)
      freedom -= 1 - covariance(j, j) / std::pow(kPriorDeviation, 2);
    const double widening = std::max(1.0, squares / std::max(freedom, 1.0));

    for (std::size_t j = 0; j < n; ++j) {
      Estimate& estimate = estimates[active_[j]];
      estimate.value = x[j];
      estimate.deviation = std::sqrt(covariance(j, j) * widening);
      double strongest = 0.3;  // a weaker correlation explains nothing
      for (std::size_t k = 0; k < n; ++k) {
        const double correlation =
            std::abs(covariance(j, k)) / std::sqrt(covariance(j, j) * covariance(k, k));
        if (k == j || correlation <= strongest) continue;
        strongest = correlation;
        estimate.rival = active_[k];
      }
    }
  }

 private:
  std::size_t observations() const { return problem_.observed.size(); }
  double step(std::size_t j) const { return problem_.steps[active_[j]]; }

  Vector setting(const double* x) const {
    Vector all(problem_.steps.size());
    for (std::size_t j = 0; j < active_.size(); ++j) all[active_[j]] = x[j];
    return all;
  }

  void fill_residuals(const double* x, double* residuals) const {
    const Vector predicted = problem_.predict({setting(x)}).front();
    for (std::size_t i = 0; i < observations(); ++i) {
      residuals[i] = (predicted[i] - problem_.observed[i]) / problem_.noise;
    }
    for (std::size_t j = 0; j < active_.size(); ++j) {
      residuals[observations() + j] = x[j] / kPriorDeviation;
    }
  }

  void fill_jacobian(const double* x, double* jacobian, std::size_t rows) const {
    const std::vector<Vector> changes = slopes(x);
    for (std::size_t j = 0; j < active_.size(); ++j) {
      double* column = jacobian + j * rows;
      std::fill_n(column, rows, 0);
      for (std::size_t i = 0; i < observations(); ++i) column[i] = changes[j][i] / problem_.noise;
      column[observations() + j] = 1 / kPriorDeviation;
    }
  }

  // No exception may cross the C library.
  static int callback(void* self, int /*m*/, int /*n*/, const double* x, double* residuals,
                      double* jacobian, int rows, int request) {
    auto& solver = *static_cast<Solver*>(self);
    try {
      if (request == 1) solver.fill_residuals(x, residuals);
      if (request == 2) solver.fill_jacobian(x, jacobian, rows);
      return 0;
    } catch (...) {
      solver.failure_ = std::current_exception();
      return -1;
    }
  }

  const FitProblem& problem_;
  std::vector<std::size_t> active_;
  std::exception_ptr failure_;
};

}  // namespace

std::vector<Estimate> fit(const FitProblem& problem) {
  std::vector<Estimate> estimates(problem.steps.size());
  std::vector<std::size_t> all(estimates.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<Vector> slopes = Solver(problem, all).slopes(Vector(all.size()).data());

  // One that could be three times off and still hide well inside the noise is not worth any runs.
  std::vector<std::size_t> active;
  for (const std::size_t j : all) {
    estimates[j].has_effect = std::ranges::any_of(slopes[j], [&](double slope) {
      return std::abs(slope) * kPriorDeviation > problem.noise / 4;
    });
    if (estimates[j].has_effect) active.push_back(j);
  }
  if (!active.empty()) Solver(problem, active).solve(estimates);
  return estimates;
}

}  // namespace hblsim::cli
