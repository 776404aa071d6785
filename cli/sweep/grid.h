// The points of a sweep, and the run that each stands for.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "cli/options.h"

namespace hblsim::cli {

struct Axis {
  std::string name;
  Words values;
  bool is_parameter;  // passed with --set; any axis may also stand in the words, as {name}

  bool operator==(const Axis&) const = default;
};

struct Grid {
  static constexpr std::size_t kMaxPoints = 100'000;

  // Checks each value as `hblsim run` would. Throws std::invalid_argument.
  static Grid plan(const SweepOptions& options);

  std::size_t size() const;
  // A value of each axis. The last axis runs fastest.
  Words values(std::size_t point) const;
  // The arguments of hblsim, with `more` among the options.
  Words arguments(std::size_t point, const Words& more = {}) const;

  bool operator==(const Grid&) const = default;

  std::vector<Axis> axes;  // "seed" is last, if it is there
  Words run_words;
  Words command;
  // What the results depend on besides: hblsim's version, and a digest of each program and input.
  std::map<std::string, std::string> inputs;
};

}  // namespace hblsim::cli
