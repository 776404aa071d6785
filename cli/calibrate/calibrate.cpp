// hblsim calibrate
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>
#include <stdexcept>

#include "cli/calibrate/predictor.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/jobs.h"
#include "cli/messages.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

struct Points {
  std::vector<Measurement> fitted;
  std::vector<Measurement> held_out;
};

// Repeats of one command stay together, or the fit would have seen what it is tested on.
Points hold_out(const std::vector<Measurement>& all, double share, std::uint64_t seed) {
  std::set<Words> commands;
  for (const Measurement& measurement : all) commands.insert(measurement.command);
  std::mt19937_64 random(seed);
  std::map<std::uint64_t, Words> shuffled;
  for (const Words& command : commands) shuffled.emplace(random(), command);

  const auto wanted =
      static_cast<std::size_t>(std::round(share * static_cast<double>(commands.size())));
  std::set<Words> held;
  for (const auto& entry : shuffled) {
    if (held.size() < std::min(wanted, commands.size() - 1)) held.insert(entry.second);
  }
  Points points;
  for (const Measurement& measurement : all) {
    (held.contains(measurement.command) ? points.held_out : points.fitted).push_back(measurement);
  }
  return points;
}

Vector logarithms(Vector values) {
  for (double& value : values) value = std::log(value);
  return values;
}

Vector values_of(const std::vector<Measurement>& measurements) {
  Vector values;
  for (const Measurement& measurement : measurements) values.push_back(measurement.value);
  return values;
}

std::string verdict(const std::vector<FreeParam>& free_params, const Estimate& estimate) {
  if (!estimate.has_effect) return "undetermined: these measurements hardly depend on it";
  if (estimate.determined())
    return fmt::format("determined, to +-{:.1f}% (95% interval)", 200 * estimate.deviation);
  if (!estimate.rival) return "undetermined: its effect is too small beside the noise";
  return fmt::format("undetermined: {} can make up for it",
                     free_params[*estimate.rival].param().key);
}

// How far the model is from a set of points, before the fit and after.
struct Comparison {
  Comparison(const char* label, const std::vector<Measurement>& points,
             const std::vector<Vector>& model) {
    if (points.empty()) {
      summary = fmt::format("{}: no points, so the fit is untested", label);
      return;
    }
    std::array<double, 2> squares{};
    std::array<double, 2> worst{};
    for (std::size_t i = 0; i < points.size(); ++i) {
      const Measurement& point = points[i];
      std::array<double, 2> error{};
      for (std::size_t k = 0; k < error.size(); ++k) {
        error[k] = 100 * (model[k][i] / point.value - 1);
        squares[k] += error[k] * error[k] / static_cast<double>(points.size());
        worst[k] = std::max(worst[k], std::abs(error[k]));
      }
      rows += fmt::format("{:8}  {:9.3f} {:4}  {:+7.1f}%  {:+7.1f}%  {}\n", label, point.value,
                          point.unit(), error[0], error[1], fmt::join(point.command, " "));
    }
    summary = fmt::format(
        "{}: {} points, error {:.1f}% rms and {:.1f}% at worst ({:.1f}% and {:.1f}% before)", label,
        points.size(), std::sqrt(squares[1]), worst[1], std::sqrt(squares[0]), worst[0]);
  }

  std::string rows;
  std::string summary;
};

std::string config_text(const Settings& settings, const std::vector<FreeParam>& free_params,
                        const std::vector<Estimate>& estimates, const std::string& heading) {
  std::string text = fmt::format("{}version = 1\nchip = \"{}\"\n", heading, settings.chip().name);
  std::set<std::string> written;
  for (std::size_t j = 0; j < free_params.size(); ++j) {
    const Param& param = free_params[j].param();
    const bool stated = estimates[j].has_effect || settings.given(param);
    text += fmt::format("\n# {}\n{}{} = {}\n", verdict(free_params, estimates[j]),
                        stated ? "" : "# ", param.key, free_params[j].value_at(estimates[j].value));
    written.insert(param.key);
  }
  for (const Param& param : settings.table.params()) {
    if (!settings.given(param) || written.contains(param.key)) continue;
    text += fmt::format("\n# given\n{} = {}\n", param.key, param.text());
  }
  return text;
}

void check_output(const CalibrateOptions& options) {
  // A config is no input here: a fit may go on from the last one, and replace it.
  std::vector<Input> inputs;
  inputs.reserve(options.files.size());
  for (const std::string& file : options.files) inputs.push_back({"the measurements", file});
  check_outputs({{"--out", options.out, Output::Kind::kReplaced}}, inputs);
}

}  // namespace

int execute(const CalibrateOptions& options) {
  if (options.files.empty()) throw std::invalid_argument("calibrate needs a file of measurements");
  const Settings settings(options.model);
  const std::vector<FreeParam> free_params =
      blame("--fit", [&] { return choose_free_params(settings, options.fit); });
  std::vector<Measurement> all;
  for (const std::string& file : options.files) {
    std::ranges::move(read_measurements(file), std::back_inserter(all));
  }
  const Points points =
      hold_out(all, blame("--holdout", [&] { return parse_share(options.holdout); }),
               blame("--seed", [&] { return parse_whole(options.seed); }));
  FitProblem problem{.observed = logarithms(values_of(points.fitted)),
                     .noise = blame("--noise", [&] { return parse_share(options.noise); })};
  if (problem.noise == 0) throw std::invalid_argument("--noise must be above 0");
  check_output(options);
  if (points.held_out.empty()) note_no_effect(options.given, {"--seed"}, "with no point held out");

  Predictor predictor(settings, free_params, parse_jobs(options.jobs));
  const Vector start(free_params.size());
  predictor.predict({start}, all);  // a command that cannot run fails now
  for (const FreeParam& free_param : free_params) problem.steps.push_back(free_param.step());
  problem.predict = [&](const std::vector<Vector>& positions) {
    std::vector<Vector> rows = predictor.predict(positions, points.fitted);
    std::ranges::transform(rows, rows.begin(), logarithms);
    return rows;
  };
  const std::vector<Estimate> estimates = fit(problem);

  Vector best;
  for (const Estimate& estimate : estimates) best.push_back(estimate.value);
  const Comparison fitted("fitted", points.fitted, predictor.predict({start, best}, points.fitted));
  const Comparison held("held out", points.held_out,
                        predictor.predict({start, best}, points.held_out));
  constexpr std::string_view kLimits =
      "host computation is not timed, so the fitted values take in what the board's host spent";
  replace_file(options.out, config_text(settings, free_params, estimates,
                                        fmt::format("# From hblsim calibrate; {}.\n# {}\n# {}\n",
                                                    kLimits, fitted.summary, held.summary)));

  fmt::print("{:8}  {:>14}  {:>8}  {:>8}  COMMAND\n{}{}\n", "POINT", "MEASURED", "BEFORE", "AFTER",
             fitted.rows, held.rows);
  constexpr std::string_view kRow = "{:34} {:>8} {:>8}  {}\n";
  fmt::print(kRow, "PARAMETER", "BEFORE", "AFTER", "");
  for (std::size_t j = 0; j < free_params.size(); ++j) {
    fmt::print(kRow, free_params[j].param().key, free_params[j].value_at(0),
               free_params[j].value_at(best[j]), verdict(free_params, estimates[j]));
  }
  fmt::print("\n{}\n{}\n{}\nwrote {}, after {} runs\n", fitted.summary, held.summary, kLimits,
             options.out, predictor.runs());
  return 0;
}

}  // namespace hblsim::cli
