// The directory tree that stands for /dev and /sys.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "driver_shim/kernel/base/board.h"
#include "sim/core/packet_trace.h"

namespace hblsim::kernel {

// A card's device nodes, by their usual paths.
struct NodePaths {
  explicit NodePaths(unsigned card);

  std::string uverbs;
  std::string compute;
  std::string control;
};

// Throws std::filesystem::filesystem_error if the tree cannot be written.
class Sysfs {
 public:
  explicit Sysfs(std::filesystem::path root) : root_(std::move(root)) {}

  const std::filesystem::path& root() const { return root_; }

  void add_card(Board& board);
  // After a change of link.
  void update_port(Board& board, unsigned port);
  // A port has 88 counters, so their files are made only when a program looks for them.
  void update_counters(Board& board, unsigned port);

  // The port that a path lies in, by its usual name. There may be no such port.
  static std::optional<PortId> port_at(std::string_view path);

 private:
  void add_shared();
  void add_compute_device(const Board& board, const std::string& pci_device);
  void write_port(Board& board, unsigned port, const std::string& folder);

  void make_folder(const std::string& path) const;
  void write(const std::string& path, std::string_view line) const;
  void link(const std::string& path, const std::string& target) const;

  std::filesystem::path root_;
  std::set<std::string> shared_ports_;
  std::map<std::string, std::vector<std::uint64_t>> counters_written_;  // by port folder
};

}  // namespace hblsim::kernel
