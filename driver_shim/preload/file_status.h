// What the stat calls say of fake files.
#pragma once

#include <sys/stat.h>

#include "driver_shim/preload/stand_ins.h"

namespace hblsim::preload {

// Whatever its text, an attribute says that it has a page.
inline constexpr long kAttributeBytes = 4096;

// The results are a system call's.
long describe(const Node& node, struct stat* status);
long describe(const Node& node, struct statx* status, unsigned mask);
long describe_file_system(const Node& node, void* status);

std::uint64_t inode_of(const Node& node);

// What to show for a real file's mode: a fake descriptor with no node is not a pipe.
std::uint16_t shown_mode(mode_t mode, std::uint64_t inode);

}  // namespace hblsim::preload
