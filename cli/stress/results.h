// What a stress campaign found, and its files. docs/reference/testbench.md describes them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "testbench/stress/coverage.h"

namespace hblsim::cli {

struct CaseResult {
  // One line, with tabs between the fields.
  static CaseResult parse(std::string_view line);
  std::string line() const;
  bool passed() const { return check.empty(); }

  std::string name;
  std::string chip;
  std::string check;  // the one that failed
  std::string message;
  stress::Coverage coverage;
};

struct Results {
  // In `campaign`, it comes between the command and the fingerprints of its inputs.
  static constexpr std::string_view kFingerprints = "; inputs: ";

  // Adds the parts in `folder`. Throws std::invalid_argument if one is of another campaign.
  void merge(const std::filesystem::path& folder);
  void write_part(const std::filesystem::path& folder, std::size_t index, std::size_t count) const;
  static void remove_parts(const std::filesystem::path& folder);

  // junit.xml and coverage.csv.
  void write_reports(const std::filesystem::path& folder) const;
  std::size_t failures() const;
  std::size_t planned_points() const;
  // As "chip point", for the chips that ran.
  std::vector<std::string> missed_points() const;

  std::string campaign;  // a line that is the same in all its parts
  std::size_t total = 0;
  std::map<std::size_t, CaseResult> cases;
};

}  // namespace hblsim::cli
