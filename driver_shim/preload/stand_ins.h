// A descriptor or a working folder must be real. So for each fake file that a program opens, it
// makes a real one that stands in for it, named by its place in the table.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>

#include "driver_shim/channel/channel.h"
#include "driver_shim/file_tree/node.h"

namespace hblsim::preload {

using file_tree::Node;

// At start-up. The table takes `spare` if it fits there, and so moves no mapping of the program.
bool map_tree(int simulators_fd, std::span<char> spare);
// The node of "/".
const Node* tree_root();
// Where it lies in the table.
std::size_t place_of(const Node& node);

class StandIn {
 public:
  // Makes it, or brings its text up to date. That of a link or a device is an empty file.
  explicit StandIn(const Node& node);

  const char* path() const { return path_.data(); }

 private:
  channel::Text<sizeof(channel::Channel::tree) + 16> path_;
};

// Whether a descriptor whose real file has this mode may be a stand-in or a fake device.
bool may_be_fake(mode_t mode, std::uint64_t inode);

// Replaces a name that /proc or getcwd gave with the one that a machine with cards would give.
// Returns whether the two differ.
bool translate_name(char* name, long& length, std::size_t room);

}  // namespace hblsim::preload
