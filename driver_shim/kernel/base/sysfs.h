// The directory tree that stands for /dev and /sys.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "driver_shim/kernel/base/board.h"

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

 private:
  void add_shared();
  void add_compute_device(const Board& board, const std::string& pci_device);
  void write_port(Board& board, unsigned port, const std::string& folder);

  void make_folder(const std::string& path) const;
  void write(const std::string& path, std::string_view line) const;
  void link(const std::string& path, const std::string& target) const;

  std::filesystem::path root_;
  std::set<std::string> shared_ports_;
};

}  // namespace hblsim::kernel
