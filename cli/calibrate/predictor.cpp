#include "cli/calibrate/predictor.h"

#include <fmt/ranges.h>

#include <set>
#include <stdexcept>
#include <utility>

#include "cli/jobs.h"
#include "cli/progress.h"
#include "sim/config/text.h"

namespace hblsim::cli {

Predictor::Predictor(const Settings& settings, std::vector<FreeParam> free_params, unsigned width)
    : common_{"run", "--quiet", "--chip", std::string(settings.chip().name)},
      free_(std::move(free_params)),
      width_(width) {
  for (const Param& param : settings.table.params()) {
    if (!settings.given(param)) continue;
    common_.insert(common_.end(), {"--set", param.key + "=" + param.text()});
  }
}

Words Predictor::arguments(const Vector& setting, const Measurement& measurement) const {
  Words words = common_;
  for (std::size_t j = 0; j < free_.size(); ++j) {
    if (setting[j] == 0) continue;
    words.insert(words.end(),
                 {"--set", free_[j].param().key + "=" + free_[j].value_at(setting[j])});
  }
  for (std::string& word : measurement.run_arguments()) words.push_back(std::move(word));
  return words;
}

std::vector<Vector> Predictor::predict(const std::vector<Vector>& settings,
                                       const std::vector<Measurement>& measurements) {
  std::set<Words> unknown;
  for (const Vector& setting : settings) {
    for (const Measurement& measurement : measurements) {
      Words words = arguments(setting, measurement);
      if (!results_.contains(words)) unknown.insert(std::move(words));
    }
  }

  const std::vector<Words> pending(unknown.begin(), unknown.end());
  const auto job = [&](std::size_t i) {
    return Job{pending[i], scratch_.path() / std::to_string(i)};
  };
  Progress progress("calibrate, this step", pending.size());
  run_jobs(pending.size(), width_, job, [&](std::size_t i, int status) {
    const std::string output = job(i).stem.string() + ".out";
    const auto found = status == 0 ? parse_benchmark_output(output, read_text_file(output))
                                   : std::vector<Measurement>{};
    if (found.empty()) {
      throw std::runtime_error(fmt::format("this run gave no result (status {}): hblsim {}{}",
                                           status, fmt::join(pending[i], " "),
                                           last_errors(job(i).stem)));
    }
    results_[pending[i]] = found.back().value;
    progress.advance();
  });

  std::vector<Vector> values;
  for (const Vector& setting : settings) {
    Vector& row = values.emplace_back();
    for (const Measurement& measurement : measurements) {
      row.push_back(results_.at(arguments(setting, measurement)));
    }
  }
  return values;
}

}  // namespace hblsim::cli
