#include "cli/sweep/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cli/csv.h"
#include "sim/config/text.h"

namespace hblsim::cli {

Figure Figure::parse(const std::string& text) {
  return blame("--figure", [&] {
    const Words parts = Pattern("^([A-Za-z0-9_]+)=(.*)").match(text);
    if (parts.empty() || Pattern(parts[1]).groups() == 0) {
      throw std::invalid_argument(fmt::format(
          "'{}' is not NAME=REGEX with the figure in a group, as in 'rate=([0-9.]+) Mpps'", text));
    }
    return Figure{parts[0], Pattern(parts[1])};
  });
}

Table::Table(const SweepFolder& folder, const std::vector<Figure>& figures) : columns{"point"} {
  const Grid& grid = folder.grid();
  for (const Axis& axis : grid.axes) columns.push_back(axis.name);
  for (const Figure& figure : figures) columns.push_back(figure.name);
  columns.insert(columns.end(), {"headline", "headline_unit"});
  const Words own_columns = columns;

  for (std::size_t point = 0; point < grid.size(); ++point) {
    const std::optional<PointResult> result = folder.result(point);
    if (!result) {
      missing_points.push_back(point);
      continue;
    }
    Row& row = rows.emplace_back(Row{{"point", std::to_string(point)}});
    const Words values = grid.values(point);
    for (std::size_t i = 0; i < values.size(); ++i) row[grid.axes[i].name] = values[i];

    const std::string output = folder.stem(point).string() + ".out";
    for (const Figure& figure : figures) {
      const Words found = figure.pattern.last_match(output);
      if (!found.empty()) row[figure.name] = found[0];
    }
    if (const std::optional<Headline> headline = find_headline(output)) {
      row["headline"] = headline->number;
      row["headline_unit"] = headline->unit;
    }
    for (const auto& field : result->fields) {
      // An axis may well be called "wqes".
      const bool taken = std::ranges::count(own_columns, field.first) != 0;
      const std::string name = taken ? "report_" + field.first : field.first;
      if (std::ranges::count(columns, name) == 0) columns.push_back(name);
      row[name] = field.second;
    }
  }
}

std::string Table::csv() const {
  std::string text = csv_line(columns);
  for (Row row : rows) {
    Words fields;
    for (const std::string& column : columns) fields.push_back(row[column]);
    text += csv_line(fields);
  }
  return text;
}

}  // namespace hblsim::cli
