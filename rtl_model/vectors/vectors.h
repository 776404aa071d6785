#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "rtl_model/harness.h"

namespace hblsim::rtl {

// Writes what each RTL instance takes and gives in each clock cycle, as $readmemh files.
// vector_bench.sv plays them, and docs/reference/rtl.md describes them.
class Vectors {
 public:
  // Before any block has work. Throws if the folder cannot be made.
  Vectors(std::filesystem::path folder, Harness& harness);
  ~Vectors();
  Vectors(const Vectors&) = delete;
  Vectors& operator=(const Vectors&) = delete;

  // Throws if anything could not be written.
  void close();

 private:
  class Files;

  std::filesystem::path folder_;
  std::vector<std::unique_ptr<Files>> files_;
};

}  // namespace hblsim::rtl
