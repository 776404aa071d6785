// Verilator's line and toggle counts, summed over instances and over runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "rtl_model/harness.h"

namespace hblsim::rtl {

class Coverage {
 public:
  // Reads a Verilator coverage file; one that is missing or empty has no counts. Throws
  // std::invalid_argument for a file of another kind.
  void add(const std::filesystem::path& file);
  // Adds these counts to the file's. Runs may do so at the same time.
  void add_to(const std::filesystem::path& file) const;

  // Before the harness has made any instance.
  void watch(Harness& harness);
  // After the run, while the harness lives: adds the counts of its instances.
  void collect();

  // A line for each top module: the share of its points that were hit.
  std::string summary() const;

 private:
  std::map<std::string, std::uint64_t> counts_;  // by Verilator's description of the point
  std::vector<Instance*> instances_;
};

}  // namespace hblsim::rtl
