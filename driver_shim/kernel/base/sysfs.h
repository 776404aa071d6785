// What the drivers and the RDMA core show of the cards in /sys and /dev.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driver_shim/file_tree/interface.h"
#include "driver_shim/kernel/base/sysfs_devices.h"
#include "sim/core/port_id.h"

namespace hblsim::kernel {

inline constexpr std::string_view kRdmaCmNode = "/dev/infiniband/rdma_cm";

// A card's device nodes, by their usual paths.
struct NodePaths {
  explicit NodePaths(unsigned card);

  std::string uverbs;
  std::string compute;
  std::string control;
};

class Sysfs {
 public:
  // See FileTree.
  explicit Sysfs(const std::filesystem::path& stand_ins);

  const FileTree& tree() const { return tree_; }

  // In the order of their numbers.
  void add_card(Board& board);
  void add_rdma_cm();
  // For the shim, after the last card.
  void list_interfaces();
  // After a change of link.
  void update_port(Board& board, unsigned port);
  // Counters are read from the card only when a program reads one.
  void update_counters(Board& board, unsigned port);

  // The port that a path under /sys/devices lies in. There may be no such port.
  static std::optional<PortId> port_at(std::string_view path);

 private:
  struct PortFiles {
    FileTree::Id phys_state;
    FileTree::Id state;
    std::vector<FileTree::Id> counters;
    FileTree::Id operstate;  // of its interface, as is the next
    FileTree::Id carrier;
  };
  // A class of devices, and the folder in /dev for their nodes.
  struct NodeClass {
    Folder in_sys;
    Folder in_dev;
  };

  Folder add_node(const NodeClass& its_class, Folder function, Folder group,
                  const std::string& path, dev_t number, std::string_view more_uevent);
  void add_compute_device(const Board& board, Folder function);
  void add_interfaces(Board& board, Folder function);
  void add_interface(Board& board, unsigned port, Folder function, Folder group);
  void add_rdma_device(Board& board, Folder function);
  static PortFiles add_port(Board& board, unsigned port, Folder ports);

  FileTree tree_;
  Folder classes_ = tree_.root().shared("sys/class");
  Folder dev_ = tree_.root().shared("dev");
  Folder rdma_class_ = classes_.folder("infiniband");
  NodeClass verbs_{classes_.folder("infiniband_verbs"), dev_.folder("infiniband")};
  NodeClass accel_{classes_.folder("accel"), dev_.folder("accel")};
  std::vector<std::vector<PortFiles>> ports_;  // by card
  std::vector<file_tree::Interface> interfaces_;
};

}  // namespace hblsim::kernel
