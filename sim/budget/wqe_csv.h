#pragma once

#include <filesystem>

#include "sim/budget/wqe_record.h"
#include "sim/observe/output_file.h"

namespace hblsim {

// A row for each WQE, written as it completes. docs/formats.md describes the columns.
class WqeCsv : public WqeSink {
 public:
  explicit WqeCsv(const std::filesystem::path& path);

  void take(const WqeRecord& wqe) override;
  void close() { file_.close(); }

 private:
  OutputFile file_;
};

}  // namespace hblsim
