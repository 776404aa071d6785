// The results of a sweep, a row for each point that has ended.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/figure.h"
#include "cli/sweep/folder.h"

namespace hblsim::cli {

// A column taken from the programs' output.
struct Figure {
  // NAME=REGEX. Throws std::invalid_argument.
  static Figure parse(const std::string& text);

  std::string name;
  Pattern pattern;
};

struct Table {
  using Row = std::map<std::string, std::string>;

  Table(const SweepFolder& folder, const std::vector<Figure>& figures);
  std::string csv() const;

  Words columns;
  std::vector<Row> rows;
  std::vector<std::size_t> missing_points;
};

}  // namespace hblsim::cli
