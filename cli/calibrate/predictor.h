#pragma once

#include <map>
#include <vector>

#include "cli/calibrate/fit.h"
#include "cli/calibrate/free_params.h"
#include "cli/calibrate/measurement.h"
#include "cli/temp_dir.h"

namespace hblsim::cli {

// Repeats measurements on the model. No run is made twice.
class Predictor {
 public:
  Predictor(const Settings& settings, std::vector<FreeParam> free_params, unsigned width);

  // For each setting of the free parameters, the value of each measurement. Throws
  // std::runtime_error if a run fails.
  std::vector<Vector> predict(const std::vector<Vector>& settings,
                              const std::vector<Measurement>& measurements);

  std::size_t runs() const { return results_.size(); }

 private:
  Words arguments(const Vector& setting, const Measurement& measurement) const;

  Words common_;
  std::vector<FreeParam> free_;
  unsigned width_;
  TempDir scratch_;
  std::map<Words, double> results_;
};

}  // namespace hblsim::cli
