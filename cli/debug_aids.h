// --record, --dump-at and --vectors.
#pragma once

#include <optional>

#include "cli/ending.h"
#include "cli/workload.h"
#include "rtl_model/vectors/vectors.h"
#include "testbench/record/dump.h"
#include "testbench/record/recorder.h"

namespace hblsim::cli {

class DebugAids {
 public:
  // Refuses bad options, and touches no file.
  DebugAids(const RunOptions& options, const Model& model);

  // Throws if a file cannot be written.
  void open();
  void close(Ending& ending);

 private:
  const RunOptions& options_;
  const Model& model_;
  std::optional<record::Dumper> dumper_;
  std::optional<record::Recorder> recorder_;
  std::optional<rtl::Vectors> vectors_;
};

}  // namespace hblsim::cli
