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

struct Row {
  enum class Goal : bool { kAtLeast, kAtMost };

  std::string name;
  const char* unit;
  Goal goal;
  double target;
  std::function<Sample()> sample;
  const char* needs = nullptr;  // the variable that names its yardstick
};

// A sample leaves its files in the current folder.
std::vector<Row> rows();

}  // namespace hblsim::speed
