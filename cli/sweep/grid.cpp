#include "cli/sweep/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "cli/about.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/pattern.h"
#include "cli/settings.h"
#include "driver_shim/host/command.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

[[noreturn]] void refuse_size() {
  throw std::invalid_argument(fmt::format("a sweep takes up to {} points", Grid::kMaxPoints));
}

// FIRST..LAST, FIRST..LAST:+STEP or FIRST..LAST:xFACTOR.
void add_range(Words& values, std::string_view text, Unit unit) {
  const std::vector<std::string_view> parts = split(text, ':');
  const std::size_t dots = parts[0].find("..");
  const long double first = parse_quantity(parts[0].substr(0, dots), unit);
  const long double last = parse_quantity(parts[0].substr(dots + 2), unit);
  const std::string_view rule = parts.size() == 1 ? "+1" : parts[1];
  const bool geometric = rule.starts_with('x');
  const long double step = parse_quantity(rule.substr(geometric ? 1 : 0), unit);
  if (parts.size() > 2 || last < first || (geometric ? first == 0 || step <= 1 : step == 0)) {
    throw std::invalid_argument(
        fmt::format("'{}' is not a rising range, such as 100..500:+100 or 64..1MiB:x4", text));
  }
  long double value = first;
  while (value <= last * (1 + 1e-12L)) {
    if (values.size() == Grid::kMaxPoints) refuse_size();
    values.push_back(fmt::format("{:.15g}", static_cast<double>(value)));
    value = geometric ? value * step : value + step;
  }
}

bool mentions(const Grid& grid, const std::string& name) {
  const auto has = [&](const std::string& word) {
    return word.find("{" + name + "}") != std::string::npos;
  };
  return std::ranges::any_of(grid.run_words, has) || std::ranges::any_of(grid.command, has);
}

Axis parse_axis(const std::string& text, const Grid& grid, const ParamTable& table) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos) throw std::invalid_argument("write NAME=VALUE,VALUE,...");
  Axis axis{.name = std::string(trim(text.substr(0, equals)))};
  if (axis.name == "seed" || axis.name == "point") {
    throw std::invalid_argument("the names seed and point are taken; --seeds varies the seed");
  }
  const bool mentioned = mentions(grid, axis.name);
  axis.is_parameter = !mentioned || std::ranges::count(table.params(), axis.name, &Param::key) != 0;
  if (!mentioned) {
    axis.name = blame(fmt::format("the command has no {{{}}}", axis.name),
                      [&] { return table.find(axis.name).key; });
  }
  const Unit named = unit_of_key(axis.name);
  const Unit unit = axis.is_parameter || named != Unit::kCount ? named : Unit::kBytes;
  static const Pattern range(R"(^([0-9][^/]*\.\.[0-9]))");
  for (const std::string_view item : split(std::string_view(text).substr(equals + 1), ',')) {
    if (item.empty()) throw std::invalid_argument("a value is empty");
    if (range.match(std::string(item)).empty()) {
      axis.values.emplace_back(item);
    } else {
      add_range(axis.values, item, unit);
    }
  }
  return axis;
}

void note_input(Grid& grid, const std::string& name, const std::filesystem::path& path) {
  if (grid.inputs.contains(name)) return;
  if (std::string print = fingerprint_of_file(path); !print.empty()) grid.inputs[name] = print;
}

void check_point(Grid& grid, std::size_t point, std::set<std::string>& outputs) {
  const Options parsed = parse_command_line(grid.arguments(point));
  const auto& run = std::get<RunOptions>(parsed);
  const host::Launch launch = check(run);
  if (run.report) {
    throw std::invalid_argument("a sweep takes no --report: it keeps one for each point");
  }
  for (const Output& output : outputs_of(run)) {
    if (output.kind == Output::Kind::kShared || outputs.insert(output.path).second) continue;
    throw std::invalid_argument(fmt::format(
        "several points would write {}; put {{point}} in the name", output.path.string()));
  }
  for (const Input& input : inputs_of(run)) note_input(grid, input.path, input.path);
  for (const host::Program& program : launch.programs) {
    try {
      note_input(grid, program.argv[0], host::find_program(program.argv[0]));
    } catch (const host::CannotRun&) {
      continue;  // the point will say so, and have its row
    }
  }
}

// An axis comes last among a run's options, and so wins.
void note_overridden(const Grid& grid, const ParamTable& table) {
  const RunOptions run = std::get<RunOptions>(parse_command_line(grid.arguments(0)));
  if (grid.axes.back().name == "seed" && std::ranges::count(run.given, "--seed") > 1 &&
      !mentions(grid, "seed")) {
    note("--seed has no effect beside --seeds");
  }
  for (const Axis& axis : grid.axes) {
    const auto sets_it = [&](const std::string& assignment) {
      return table.find(split(assignment, '=')[0]).key == axis.name;
    };
    if (axis.is_parameter && std::ranges::count_if(run.model.sets, sets_it) > 1) {
      note(fmt::format("--set {0} has no effect beside --vary {0}", axis.name));
    }
  }
}

std::string filled(const std::string& word, const std::map<std::string, std::string>& values) {
  std::string result;
  for (std::size_t at = 0; at < word.size();) {
    const std::size_t close = word[at] == '{' ? word.find('}', at) : std::string::npos;
    const auto found = close == std::string::npos
                           ? values.end()
                           : values.find(word.substr(at + 1, close - at - 1));
    if (found == values.end()) {
      result += word[at++];
    } else {
      result += found->second;
      at = close + 1;
    }
  }
  return result;
}

}  // namespace

Grid Grid::plan(const SweepOptions& options) {
  Grid grid{.run_words = options.run_words, .command = options.command};
  const auto is_work = [](const std::string& word) {
    return word.starts_with("--traffic") || word.starts_with("--workload");
  };
  if (grid.command.empty() && std::ranges::none_of(grid.run_words, is_work)) {
    throw std::invalid_argument(
        "a sweep needs '-- PROGRAM [ARG...]' or --traffic FILE, or --workload PATH");
  }
  const Settings defaults({.chip = std::string(kNext.name)});  // which has every parameter
  for (const std::string& text : options.axes) {
    Axis axis = blame("--vary " + text, [&] { return parse_axis(text, grid, defaults.table); });
    if (std::ranges::count(grid.axes, axis.name, &Axis::name) != 0) {
      throw std::invalid_argument(fmt::format("{} is varied twice", axis.name));
    }
    grid.axes.push_back(std::move(axis));
  }
  if (options.seeds) {
    Axis& axis = grid.axes.emplace_back(Axis{.name = "seed"});
    for (const unsigned seed : parse_indices("seed", *options.seeds, 1ULL << 32)) {
      axis.values.push_back(std::to_string(seed));
    }
  }
  if (grid.axes.empty()) throw std::invalid_argument("a sweep needs --vary or --seeds");

  // The first point, and its neighbours along each axis: enough to meet each value once.
  grid.inputs["hblsim"] = kVersion;
  std::set<std::string> outputs;
  std::size_t stride = grid.size();
  check_point(grid, 0, outputs);
  for (const Axis& axis : grid.axes) {
    constexpr std::size_t kMaxChecked = 100;
    stride /= axis.values.size();
    for (std::size_t i = 1; i < std::min(axis.values.size(), kMaxChecked); ++i) {
      check_point(grid, i * stride, outputs);
    }
  }
  note_overridden(grid, defaults.table);
  return grid;
}

std::size_t Grid::size() const {
  std::size_t points = 1;
  for (const Axis& axis : axes) {
    points *= axis.values.size();
    if (points > kMaxPoints) refuse_size();
  }
  return points;
}

Words Grid::values(std::size_t point) const {
  Words chosen(axes.size());
  for (std::size_t i = axes.size(); i-- > 0; point /= axes[i].values.size()) {
    chosen[i] = axes[i].values[point % axes[i].values.size()];
  }
  return chosen;
}

Words Grid::arguments(std::size_t point, const Words& more) const {
  const Words chosen = values(point);
  std::map<std::string, std::string> named{{"point", std::to_string(point)}};
  for (std::size_t i = 0; i < axes.size(); ++i) named[axes[i].name] = chosen[i];

  Words words{"run"};
  for (const std::string& word : run_words) words.push_back(filled(word, named));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].is_parameter) words.insert(words.end(), {"--set", axes[i].name + "=" + chosen[i]});
    if (axes[i].name == "seed") words.insert(words.end(), {"--seed", chosen[i]});
  }
  words.insert(words.end(), more.begin(), more.end());
  words.emplace_back("--");
  for (const std::string& word : command) words.push_back(filled(word, named));
  return words;
}

}  // namespace hblsim::cli
