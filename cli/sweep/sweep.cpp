// hblsim sweep
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "cli/about.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/sweep/plot.h"
#include "cli/temp_dir.h"
#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/probes/output_file.h"

namespace hblsim::cli {
namespace {

std::string describe(const Grid& grid, std::size_t point) {
  Words settings = grid.values(point);
  for (std::size_t i = 0; i < settings.size(); ++i) settings[i].insert(0, grid.axes[i].name + "=");
  return fmt::format("point {} ({})", point, fmt::join(settings, ", "));
}

// Runs the shard's points that have not succeeded yet. Returns the status of the first that fails.
int run_points(const SweepFolder& folder, Shard shard, unsigned width) {
  const Grid& grid = folder.grid();
  std::vector<std::size_t> pending;
  std::size_t kept = 0;
  for (std::size_t point = 0; point < grid.size(); ++point) {
    if (point % shard.count != shard.index) continue;
    const std::optional<PointResult> result = folder.result(point);
    if (result && result->exit_status == 0) {
      ++kept;
    } else {
      pending.push_back(point);
    }
  }

  std::map<std::size_t, int> failures;
  Progress progress("sweep", pending.size());
  const auto job = [&](std::size_t i) {
    const std::size_t point = pending[i];
    return Job{grid.arguments(point, {"--report", folder.begin(point)}), folder.stem(point)};
  };
  run_jobs(pending.size(), width, job, [&](std::size_t i, int status) {
    constexpr std::size_t kMaxShown = 5;
    status = folder.end(pending[i], status);
    if (status != 0) failures[pending[i]] = status;
    if (status != 0 && failures.size() <= kMaxShown) {
      progress.erase();
      const std::filesystem::path stem = folder.stem(pending[i]);
      fmt::print(stderr, "hblsim: {} ended with status {}; see {}.err{}\n",
                 describe(grid, pending[i]), status, stem.string(), last_errors(stem));
    }
    progress.advance();
  });
  progress.erase();
  fmt::print(stderr, "hblsim: points: {} run, {} of them failed, {} kept from before\n",
             pending.size(), failures.size(), kept);
  return failures.empty() ? 0 : failures.begin()->second;
}

// Those of a real report, so that no list of them can fall behind.
Words report_fields() {
  const TempDir scratch;
  const std::string stem = scratch.path() / "sample";
  replace_file(stem + ".traffic", "hblsim-traffic 1\nqp a\nwrite a size=8\n");
  replace_file(stem + ".workload", "src,dst,size\n0,1,8\n");
  Words names;
  for (const std::string kind : {"traffic", "workload"}) {
    const Job sample{
        {"run", "--" + kind, fmt::format("{}.{}", stem, kind), "--report", stem + ".json"}, stem};
    run_jobs(
        1, 1, [&](std::size_t) -> const Job& { return sample; }, [](std::size_t, int) {});
    const std::optional<PointResult> result = PointResult::read(stem + ".json");
    if (!result) throw std::runtime_error("cannot list a report's fields" + last_errors(stem));
    for (const auto& field : result->fields) {
      if (std::ranges::count(names, field.first) == 0) names.push_back(field.first);
    }
  }
  return names;
}

// The columns that --plot names, in any letter case. Refuses a bad name of either --plot or
// --figure.
Words plotted_columns(const Words& plots, const Grid& grid, const std::vector<Figure>& figures) {
  const Words own = own_columns(grid, figures);
  const auto is_own = [&](const std::string& name) { return std::ranges::count(own, name) != 0; };
  if (std::ranges::all_of(plots, is_own)) return plots;

  Words columns = own;
  for (const std::string& field : report_fields()) columns.push_back(report_column(field, own));
  Words names;
  for (const std::string& column : columns) names.push_back(lower_case(column));
  Words chosen = plots;
  for (std::string& name : chosen) {
    if (!is_own(name)) name = columns[choose("column to plot", name, {names.begin(), names.end()})];
  }
  return chosen;
}

Words default_plots(const Table& table, const std::vector<Figure>& figures) {
  Words columns;
  for (const Figure& figure : figures) columns.push_back(figure.name);
  const auto has_headline = [](const Table::Row& row) { return row.contains("headline"); };
  if (std::ranges::any_of(table.rows, has_headline)) columns.emplace_back("headline");
  const auto has_step = [](const Table::Row& row) { return row.contains("step_time_ns"); };
  if (columns.empty())
    columns.emplace_back(std::ranges::any_of(table.rows, has_step) ? "step_time_ns"
                                                                   : "goodput_gbps");
  return columns;
}

void write_results(const SweepFolder& folder, const Table& table,
                   const std::vector<Figure>& figures, const Words& plots) {
  const std::filesystem::path csv = folder.path() / "results.csv";
  replace_file(csv, table.csv());
  fmt::print(stderr, "hblsim: wrote {}\n", csv.string());
  for (const std::string& text : table.notes) note(text);
  if (table.rows.empty()) return;

  for (const std::string& column : plots.empty() ? default_plots(table, figures) : plots) {
    const std::string script = plot_script(folder.grid(), table, column);
    const std::string stem = folder.path() / column;
    if (script.empty()) {
      for (const char* stale : {".gp", ".svg"}) std::filesystem::remove(stem + stale);
      fmt::print(stderr, "hblsim: no plot of {}: no point that succeeded has a number there\n",
                 column);
      continue;
    }
    replace_file(stem + ".gp", script);
    if (draw(stem + ".gp", stem + ".svg")) {
      fmt::print(stderr, "hblsim: wrote {}.svg\n", stem);
    } else {
      fmt::print(stderr,
                 "hblsim: for the plot, install gnuplot and run: gnuplot {0}.gp > {0}.svg\n", stem);
    }
  }
  fmt::print(stderr, "hblsim: {}\n", kCaveat);
}

int merge(const SweepOptions& options, const std::vector<Figure>& figures) {
  if (!options.axes.empty() || options.seeds || options.shard || !options.command.empty()) {
    throw std::invalid_argument("--merge takes folders, and finds the grid and the command there");
  }
  const Words parts = options.run_words.empty() ? Words{options.out} : options.run_words;
  const Grid grid = SweepFolder(parts.front()).grid();
  const Words plots = plotted_columns(options.plots, grid, figures);
  const SweepFolder folder(options.out, grid);
  note_no_effect(options.given, {"--jobs"}, "with --merge, which runs nothing");
  for (const std::string& part : parts) folder.merge(SweepFolder(part));

  const Table table(folder, figures);
  write_results(folder, table, figures, plots);
  if (!table.missing_points.empty()) {
    throw std::runtime_error(fmt::format("{} of {} points are missing; the first is {}",
                                         table.missing_points.size(), folder.grid().size(),
                                         describe(folder.grid(), table.missing_points.front())));
  }
  for (std::size_t point = 0; point < table.rows.size(); ++point) {
    const int status = folder.result(point).value().exit_status;
    if (status == 0) continue;
    fmt::print(stderr, "hblsim: {} ended with status {}\n", describe(folder.grid(), point), status);
    return status;
  }
  return 0;
}

}  // namespace

int execute(const SweepOptions& options) {
  std::vector<Figure> figures;
  figures.reserve(options.figures.size());
  for (const std::string& text : options.figures) figures.push_back(Figure::parse(text));
  if (options.merge) return merge(options, figures);

  const Shard shard = blame("--shard", [&] { return Shard::parse(options.shard.value_or("0/1")); });
  const unsigned width = parse_jobs(options.jobs);
  const Grid grid = Grid::plan(options);
  const Words plots = plotted_columns(options.plots, grid, figures);
  const SweepFolder folder(options.out, grid);
  if (options.shard) {
    note_no_effect(options.given, {"--figure", "--plot"}, "on one part; give it to --merge");
  }
  int status = 0;
  try {
    status = run_points(folder, shard, width);
  } catch (const Interrupted&) {
    if (!options.shard) write_results(folder, Table(folder, figures), figures, plots);
    fmt::print(stderr, "hblsim: points are missing; the same command again runs the rest\n");
    throw;
  }
  if (options.shard) {
    fmt::print(stderr,
               "hblsim: when all parts have ended: hblsim sweep --out {} --merge [PART...]\n",
               options.out);
    return status;
  }
  write_results(folder, Table(folder, figures), figures, plots);
  return status;
}

}  // namespace hblsim::cli
