#pragma once

#include <filesystem>
#include <string>

#include "cli/sweep/table.h"

namespace hblsim::cli {

// A gnuplot script, with its data, that prints an SVG of `column` against the first axis. Each
// combination of the other axes is a line; seeds give its mean and range. Failed points are left
// out. Empty if no point has a number there.
std::string plot_script(const Grid& grid, const Table& table, const std::string& column);

// Runs gnuplot on the script, into `svg`. False if gnuplot is not installed.
bool draw(const std::filesystem::path& script, const std::filesystem::path& svg);

}  // namespace hblsim::cli
