#include "cli/sweep/plot.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "cli/about.h"
#include "cli/messages.h"
#include "cli/printed_number.h"
#include "sim/config/quantity.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

// Nothing has a meaning between single quotes but a quote and the end of the line.
std::string in_quotes(std::string_view text) {
  std::string result = "'";
  for (const char c : text) {
    result.append(c == '\'' ? 2 : 1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
  }
  return result + "'";
}

std::optional<double> quantity(const std::string& text, Unit unit) {
  try {
    const bool negative = text.starts_with('-');
    const auto size = static_cast<double>(parse_quantity(text.substr(negative ? 1 : 0), unit));
    return negative ? -size : size;
  } catch (const std::invalid_argument&) {
    return std::nullopt;
  }
}

std::optional<double> number_in(const std::string& text, const std::string& name) {
  for (const Unit unit : {unit_of_key(name), Unit::kBytes, Unit::kNanoseconds}) {
    if (const auto number = quantity(plain_number(text).value_or(text), unit)) return number;
  }
  return std::nullopt;
}

// That of the first point with a headline. The others are drawn in it too.
std::string headline_unit(const Table& table) {
  for (Table::Row row : table.rows) {
    if (row["exit_status"] == "0" && row.contains("headline_unit")) return row["headline_unit"];
  }
  return "";
}

std::optional<double> headline_in(const std::string& unit_name, Table::Row& row) {
  const Unit unit = unit_name.ends_with("/s") ? Unit::kGbps : Unit::kNanoseconds;
  const std::optional<double> value = quantity(row["headline"] + row["headline_unit"], unit);
  if (!value) return std::nullopt;
  if (row["headline_unit"] == unit_name) return quantity(row["headline"], Unit::kCount);
  return *value / quantity("1" + unit_name, unit).value_or(1);
}

// Where the values of the x axis lie: by size if all are numbers, otherwise side by side.
struct Scale {
  explicit Scale(const Axis& axis) {
    for (const std::string& value : axis.values) {
      const std::optional<double> number = number_in(value, axis.name);
      numeric &= number.has_value();
      positions[value] = number.value_or(0);
    }
    for (std::size_t i = 0; i < axis.values.size(); ++i) {
      double& position = positions[axis.values[i]];
      if (!numeric) position = static_cast<double>(i);
      least = i == 0 ? position : std::min(least, position);
      most = i == 0 ? position : std::max(most, position);
    }
  }

  std::string commands(const Axis& axis) const {
    constexpr std::size_t kMaxLabels = 12;
    std::string text = fmt::format("set xlabel {}\n", in_quotes(axis.name));
    if (numeric && least > 0 && most >= 16 * least) {
      text += fmt::format("set logscale x\nset xrange [{}:{}]\n", least / 1.3, most * 1.3);
    } else {
      const double margin = most == least ? 1 : (most - least) * (numeric ? 0.04 : 0.25);
      text += fmt::format("set xrange [{}:{}]\n", least - margin, most + margin);
    }
    if (numeric && positions.size() > kMaxLabels) return text;
    Words tics;
    for (const auto& tic : positions)
      tics.push_back(fmt::format("{} {}", in_quotes(tic.first), tic.second));
    return text + fmt::format("set xtics ({}) nomirror\nunset mxtics\n", fmt::join(tics, ", "));
  }

  std::map<std::string, double> positions;
  bool numeric = true;
  double least = 0;
  double most = 0;
};

struct Series {
  std::string title;
  std::map<double, std::vector<double>> samples;  // by position
};

std::vector<Series> gather(const Grid& grid, const Table& table, const std::string& column,
                           const Scale& scale) {
  std::vector<Series> all;
  const std::string unit = headline_unit(table);
  std::size_t left_out = 0;
  for (Table::Row row : table.rows) {
    if (row["exit_status"] != "0") continue;
    const std::optional<double> y =
        column == "headline" ? headline_in(unit, row) : number_in(row[column], column);
    if (!y) {
      ++left_out;
      continue;
    }
    Words labels;
    for (std::size_t i = 1; i < grid.axes.size(); ++i) {
      const std::string& name = grid.axes[i].name;
      if (name != "seed") labels.push_back(name + " = " + row[name]);
    }
    const std::string title = fmt::format("{}", fmt::join(labels, ", "));
    auto series = std::ranges::find(all, title, &Series::title);
    if (series == all.end()) series = all.insert(series, {title});
    series->samples[scale.positions.at(row[grid.axes[0].name])].push_back(*y);
  }
  if (left_out != 0 && !all.empty()) {
    note(fmt::format("points with no number of the same kind, left out of the plot of {}: {}",
                     column, left_out));
  }
  return all;
}

}  // namespace

std::string plot_script(const Grid& grid, const Table& table, const std::string& column) {
  const Scale scale(grid.axes[0]);
  const std::vector<Series> all = gather(grid, table, column, scale);
  if (all.empty()) return "";

  constexpr std::size_t kMaxTitle = 90;
  const std::string title = fmt::format("{}", fmt::join(grid.command, " "));
  std::string text = fmt::format(
      "set terminal svg size 900,540 font 'sans-serif,14' background 'white' noenhanced\n"
      "set title {}\nset ylabel {}\nset label {} at screen 0.5,0.025 center font ',11' "
      "textcolor 'gray40'\n"
      "set bmargin 5.5\nset border 3\nset tics nomirror\nset grid\nset yrange [*<0:*]\n"
      "set key outside right top Left reverse\n{}",
      in_quotes(title.size() > kMaxTitle ? grid.command[0] : title),
      in_quotes(column == "headline" ? headline_unit(table) : column),
      in_quotes(fmt::format("Simulated: {}", kCaveat)), scale.commands(grid.axes[0]));

  Words lines;
  for (const Series& series : all) {
    const std::size_t number = lines.size() + 1;
    text += fmt::format("$line{} << END\n", number);
    bool spread = false;
    for (const auto& [x, ys] : series.samples) {
      const double mean =
          std::accumulate(ys.begin(), ys.end(), 0.0) / static_cast<double>(ys.size());
      text += fmt::format("{} {} {} {}\n", x, mean, std::ranges::min(ys), std::ranges::max(ys));
      spread |= ys.size() > 1;
    }
    text += "END\n";
    lines.push_back(fmt::format("$line{} with {} linewidth 2 pointtype 7 pointsize 0.6 title {}",
                                number, spread ? "yerrorlines" : "linespoints",
                                in_quotes(series.title)));
  }
  return text + fmt::format("plot {}\n", fmt::join(lines, ", \\\n     "));
}

bool draw(const std::filesystem::path& script, const std::filesystem::path& svg) {
  OutputFile output(svg);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, script.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.stream()), STDOUT_FILENO);
  std::string program = "gnuplot";
  const std::array<char*, 2> argv{program.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);

  int status = 0;
  if (error == 0 && waitpid(child, &status, 0) == child && status == 0) return true;
  std::filesystem::remove(svg);
  if (error != 0) return false;
  throw std::runtime_error(fmt::format("gnuplot could not draw {}", script.string()));
}

}  // namespace hblsim::cli
