// Runs `hblsim run` and picks figures out of what it printed.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>

#include "tests/support/command.h"

namespace hblsim::test {

// What follows the first `label` in `text`, up to the end of its line.
inline std::string after(const std::string& text, const std::string& label) {
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return "";
  const std::size_t start = at + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

inline double number_after(const std::string& text, const std::string& label) {
  const std::string rest = after(text, label);
  return rest.empty() ? NAN : std::stod(rest);
}

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

struct Simulation : Outcome {
  std::string report;

  // The totals come before the figures of each port.
  double total(const std::string& field) const { return number_after(report, '"' + field + "\":"); }
  double figure(const std::string& label) const { return number_after(out, label); }
};

inline Simulation simulate(const std::string& arguments, int limit_s = 250) {
  const Scratch scratch;
  const std::string report = scratch / "report.json";
  return {run("hblsim run --report " + report + " " + arguments, limit_s), read_file(report)};
}

// The run must succeed, with no MMU fault.
inline Simulation simulate_cleanly(const std::string& arguments, int limit_s = 250) {
  Simulation result = simulate(arguments, limit_s);
  EXPECT_EQ(result.status, 0) << arguments << '\n' << result.out << result.err;
  EXPECT_EQ(result.total("mmu_faults"), 0) << arguments;
  return result;
}

}  // namespace hblsim::test
