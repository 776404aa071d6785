// The files of --workload. docs/reference/workloads.md gives the formats. The functions throw
// std::invalid_argument.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "testbench/workload/graph.h"

namespace hblsim::cli {

inline constexpr std::size_t kMaxWorkloadBytes = 1 << 30;

workload::Graph read_workload_csv(const std::filesystem::path& path, unsigned ranks);

bool is_chakra_file(const std::filesystem::path& path);
// By rank, the files PREFIX.N.et or PREFIX.N.et.gz.
std::vector<std::filesystem::path> find_chakra_files(const std::filesystem::path& prefix);
// One file for each rank, or one for all.
workload::Graph read_chakra(const std::vector<std::filesystem::path>& files, unsigned ranks);

}  // namespace hblsim::cli
