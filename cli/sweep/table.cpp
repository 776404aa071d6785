#include "cli/sweep/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "cli/csv.h"
#include "cli/printed_number.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

// From the last line that gives one. A carriage return ends a line too.
template <class Read>
std::optional<Reading> last_reading(const std::string& path, const Read& read) {
  std::ifstream file(path);
  std::optional<Reading> last;
  for (std::string text; std::getline(file, text);) {
    for (std::size_t start = 0, end = 0; start == 0 || start < text.size(); start = end + 1) {
      end = std::min(text.find('\r', start), text.size());
      if (auto reading = read(text.substr(start, end - start))) last = std::move(reading);
    }
  }
  return last;
}

}  // namespace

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

Words own_columns(const Grid& grid, const std::vector<Figure>& figures) {
  Words columns{"point"};
  for (const Axis& axis : grid.axes) columns.push_back(axis.name);
  for (const Figure& figure : figures) columns.push_back(figure.name);
  columns.insert(columns.end(), {"headline", "headline_unit"});
  for (const std::string& name : columns) {
    if (std::ranges::count(columns, name) == 1 && name != "exit_status") continue;
    throw std::invalid_argument(fmt::format(
        "two columns would be called '{}'; give the --figure or --vary another name", name));
  }
  return columns;
}

std::string report_column(const std::string& field, const Words& own_columns) {
  return std::ranges::count(own_columns, field) != 0 ? "report_" + field : field;
}

Table::Table(const SweepFolder& folder, const std::vector<Figure>& figures)
    : columns(own_columns(folder.grid(), figures)) {
  const Grid& grid = folder.grid();
  const Words own = columns;
  std::map<std::string, Words> doubts;  // by column

  for (std::size_t point = 0; point < grid.size(); ++point) {
    const std::optional<PointResult> result = folder.result(point);
    if (!result) {
      missing_points.push_back(point);
      continue;
    }
    Row& row = rows.emplace_back(Row{{"point", std::to_string(point)}});
    const Words values = grid.values(point);
    for (std::size_t i = 0; i < values.size(); ++i) row[grid.axes[i].name] = values[i];

    const auto fill = [&](const std::string& column, const auto& read) {
      const auto reading = last_reading(folder.stem(point).string() + ".out", read);
      if (!reading) return;
      if (!reading->text.empty()) row[column] = reading->text;
      if (!reading->unit.empty()) row[column + "_unit"] = reading->unit;
      if (reading->doubt.empty()) return;
      doubts[column].push_back(fmt::format("{} of point {}{}: {}", column, point,
                                           reading->text.empty() ? " is refused" : "",
                                           reading->doubt));
    };
    for (const Figure& figure : figures) {
      fill(figure.name, [&](const std::string& line) { return read_figure(figure.pattern, line); });
    }
    fill("headline", read_headline);
    for (const auto& field : result->fields) {
      const std::string name = report_column(field.first, own);
      if (std::ranges::count(columns, name) == 0) columns.push_back(name);
      row[name] = field.second;
    }
  }

  for (const auto& [column, all] : doubts) {
    notes.push_back(all.front() +
                    (all.size() > 1 ? fmt::format(" ({} such points)", all.size()) : ""));
  }
  for (const Figure& figure : figures) {
    const auto has = [&](const Row& row) { return row.contains(figure.name); };
    if (rows.empty() || doubts.contains(figure.name) || std::ranges::any_of(rows, has)) continue;
    notes.push_back(fmt::format("--figure {} matches no line of standard output", figure.name));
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
