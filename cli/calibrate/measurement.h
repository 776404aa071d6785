// Results of benchmarks, from a board or from the model. docs/guides/sweeps.md gives the formats.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"

namespace hblsim::cli {

struct Measurement {
  // `figure` is a number and its unit. Throws std::invalid_argument for an unknown benchmark, or a
  // unit that does not suit it.
  Measurement(Words its_command, std::string_view figure);

  bool is_latency() const;
  const char* unit() const { return is_latency() ? "us" : "Gb/s"; }
  // The arguments of `hblsim run` that repeat it.
  Words run_arguments() const;

  Words command;  // hbl_perf, ib_write_lat or ib_write_bw, without the options that find the peer
  double value;   // in unit()
};

// These throw std::invalid_argument, with the place and the cause.
// A CSV file, or what the benchmarks printed. There is at least one result.
std::vector<Measurement> read_measurements(const std::filesystem::path& path);
std::vector<Measurement> parse_benchmark_output(const std::string& name, std::string_view text);

}  // namespace hblsim::cli
