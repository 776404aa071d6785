// The results of a sweep, a row for each point that has ended.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/pattern.h"
#include "cli/sweep/folder.h"

namespace hblsim::cli {

// A column taken from the programs' output.
struct Figure {
  // NAME=REGEX. Throws std::invalid_argument.
  static Figure parse(const std::string& text);

  std::string name;
  Pattern pattern;
};

// The columns that do not come from the reports. Throws std::invalid_argument if two share a name.
Words own_columns(const Grid& grid, const std::vector<Figure>& figures);
// That of a report's field. An axis may well be called "wqes".
std::string report_column(const std::string& field, const Words& own_columns);

struct Table {
  using Row = std::map<std::string, std::string>;

  Table(const SweepFolder& folder, const std::vector<Figure>& figures);
  std::string csv() const;

  Words columns;
  std::vector<Row> rows;
  std::vector<std::size_t> missing_points;
  Words notes;  // about output that could not be read, or not for sure
};

}  // namespace hblsim::cli
