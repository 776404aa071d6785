// A sweep on disk: its grid, and the report and output of each point. docs/guides/sweeps.md
// describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/sweep/grid.h"

namespace hblsim::cli {

// The single values at the top of a report that are the same on every machine, in its order.
struct PointResult {
  // Empty unless the report is whole, and its status can be believed.
  static std::optional<PointResult> read(const std::filesystem::path& path);

  int exit_status;
  std::vector<std::pair<std::string, std::string>> fields;
};

// Failures throw std::exception.
class SweepFolder {
 public:
  // Opens a sweep that exists.
  explicit SweepFolder(std::filesystem::path path);
  // Starts the sweep there, or opens it if it is there already. Refuses a folder that holds
  // another.
  SweepFolder(std::filesystem::path path, const Grid& grid);

  const std::filesystem::path& path() const { return path_; }
  const Grid& grid() const { return grid_; }

  // A point's files are STEM.json, STEM.out and STEM.err.
  std::filesystem::path stem(std::size_t point) const;
  // Empty unless the point's run came to its end.
  std::optional<PointResult> result(std::size_t point) const;

  // Forgets the point's last result, and gives the file for its run's report. That counts only
  // once end() has seen the run exit, so a point that is interrupted has no result.
  std::filesystem::path begin(std::size_t point) const;
  // Returns the point's status, which is never 0 if a signal stopped its run.
  int end(std::size_t point, int status) const;

  // Copies the points that `part` has, but for those that have succeeded here.
  void merge(const SweepFolder& part) const;

 private:
  void check_same(const Grid& other) const;

  std::filesystem::path path_;
  Grid grid_;
};

}  // namespace hblsim::cli
