// ./dev bench [--rounds N] [ROW...]: hblsim's speed against its targets. A machine's speed drifts,
// so each ratio is of runs made one after the other. docs/internals/performance.md has the method.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "benchmarks/rows.h"

namespace hblsim::speed {
namespace {

void print(const std::string& name, const Target& target, std::vector<Sample> samples) {
  std::ranges::sort(samples, {}, &Sample::figure);
  const bool at_least = target.goal == Target::Goal::kAtLeast;
  // Of two middle samples, the worse.
  const Sample& median = samples[(samples.size() - (at_least ? 1 : 0)) / 2];
  const bool met = at_least ? median.figure >= target.figure : median.figure <= target.figure;
  fmt::print("{:<13}{:>8.2f} {:<17}{:<17}{} {:<6}{:<8}{}\n", name, median.figure, target.unit,
             fmt::format("{:.2f}-{:.2f}", samples.front().figure, samples.back().figure),
             at_least ? ">=" : "<=", target.figure, met ? "met" : "MISSED", median.detail);
  std::fflush(stdout);
}

void run(const Row& row, unsigned rounds) {
  if (row.needs != nullptr && std::getenv(row.needs) == nullptr)
    return fmt::print("{:<13}skipped: {} is not set\n", row.name, row.needs);
  std::vector<std::vector<Sample>> by_target(row.targets.size());
  for (unsigned round = 0; round < rounds; ++round) {
    const std::vector<Sample> samples = row.round();
    for (std::size_t i = 0; i < samples.size(); ++i) by_target.at(i).push_back(samples[i]);
  }
  for (std::size_t i = 0; i < by_target.size(); ++i) print(row.name, row.targets[i], by_target[i]);
}

void run_all(const std::vector<std::string>& words) {
  const std::vector<Row> all = rows();
  std::vector<Row> chosen;
  int rounds = 5;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const auto row = std::ranges::find(all, *word, &Row::name); row != all.end()) {
      chosen.push_back(*row);
    } else if (*word != "--rounds" || ++word == words.end() ||
               (rounds = std::atoi(word->c_str())) < 1) {
      std::string usage = "usage: ./dev bench [--rounds N] [ROW...]\nrows:";
      for (const Row& each : all) usage += " " + each.name;
      throw std::invalid_argument(usage);
    }
  }
  fmt::print("{:<13}{:>8} {:<17}{:<17}{}\n", "row", "median", "", "range", "target");
  for (const Row& row : chosen.empty() ? all : chosen) run(row, rounds);
}

}  // namespace
}  // namespace hblsim::speed

int main(int argc, char** argv) {
  try {
    hblsim::speed::run_all({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
