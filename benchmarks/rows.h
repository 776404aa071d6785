// What ./dev bench measures.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace hblsim::speed {

struct Sample {
  double figure;
  std::string detail;
};

struct Target {
  enum class Goal : bool { kAtLeast, kAtMost };

  Goal goal;
  double figure;
  const char* unit;
};

// Gives a sample for each target.
using Round = std::function<std::vector<Sample>()>;

struct Row {
  std::string name;
  std::vector<Target> targets;
  Round round;
  const char* needs = nullptr;  // the variable that names its yardstick
};

// A round leaves its files in the current folder.
std::vector<Row> rows();

}  // namespace hblsim::speed
