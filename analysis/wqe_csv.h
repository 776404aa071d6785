#pragma once

#include <filesystem>

#include "analysis/wqe_record.h"
#include "sim/probes/output_file.h"

namespace hblsim {

// A row for each WQE, written as it completes. docs/reference/reports.md describes the columns.
class WqeCsv : public WqeSink {
 public:
  explicit WqeCsv(const std::filesystem::path& path);

  void take(const WqeRecord& wqe) override;
  void close() { file_.close(); }

 private:
  OutputFile file_;
};

}  // namespace hblsim
