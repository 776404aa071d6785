// --rtl and --waves.
#pragma once

#include <functional>
#include <optional>

#include "cli/ending.h"
#include "cli/options.h"
#include "rtl_model/coverage.h"
#include "rtl_model/harness.h"
#include "sim/fabric/cluster.h"
#include "waves/waves.h"

namespace hblsim::cli {

class RtlRun {
 public:
  // Checks the options, and puts the RTL in the cards. Throws std::invalid_argument.
  RtlRun(const RtlOptions& options, const CardParams& params, Log& log, Cluster& cluster);

  // Throws if the file cannot be written.
  void open_waves(Probes& probes);

  // Runs `simulation`. If a mismatch cuts it short, this explains the mismatch and returns.
  // `program_words` counts the words at the end of hblsim's command line that are not its own.
  void watch_over(const std::function<void()>& simulation, std::size_t program_words);

  // Finishes the files of waves and coverage.
  void close(Ending& ending);

  rtl::Harness& harness() { return harness_; }

 private:
  const RtlOptions& options_;
  const CardParams& params_;
  Log& log_;
  Cluster& cluster_;
  rtl::WaveFilter filter_;
  std::optional<rtl::Waves> waves_;  // before the harness, whose instances write to it
  rtl::Harness harness_;
  rtl::Coverage coverage_;
};

// What the blocks of --rtl can be asked to do. Throws std::invalid_argument.
rtl::Abilities abilities_of(const RtlOptions& options);
// An RTL wqe_fetch has its checks built in, so the rest of the model takes the same ones.
void follow_rtl(const RtlOptions& options, CardParams& params);

// Lines for standard error about the file of --rtl-coverage; none without it.
std::string coverage_summary(const RtlOptions& options);

}  // namespace hblsim::cli
