#include "driver_shim/preload/file_status.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

long size_of(const Node& node) { return S_ISREG(node.mode) ? kAttributeBytes : 0; }

unsigned links_to(const Node& node) {
  unsigned count = S_ISDIR(node.mode) ? 2 : 1;
  for (const Node* child = node.first_child(); child != nullptr; child = child->next()) {
    count += S_ISDIR(child->mode) && child->role != file_tree::Role::kHidden ? 1 : 0;
  }
  return count;
}

// A fake file takes its device, owner and times from the real mount that it seems to be on.
const char* mount_of(const Node& node) {
  const Node* top = &node;
  while (top->parent()->parent() != nullptr) top = top->parent();
  const char* const mount = top->name() == "dev" ? "/dev" : "/sys";
  return sys(SYS_access, mount, F_OK) == 0 ? mount : "/";
}

}  // namespace

// Above those of the real files there.
std::uint64_t inode_of(const Node& node) { return (std::uint64_t{1} << 31) + place_of(node); }

long describe(const Node& node, struct stat* status) {
  if (const long error = sys(SYS_stat, mount_of(node), status); error != 0) return error;
  status->st_mode = node.mode;
  status->st_ino = inode_of(node);
  status->st_nlink = links_to(node);
  status->st_rdev = node.device();
  status->st_size = size_of(node);
  status->st_blocks = 0;
  return 0;
}

long describe(const Node& node, struct statx* status, unsigned mask) {
  if (const long error = sys(SYS_statx, AT_FDCWD, mount_of(node), 0, mask, status); error != 0) {
    return error;
  }
  status->stx_mode = node.mode;
  status->stx_ino = inode_of(node);
  status->stx_nlink = links_to(node);
  status->stx_rdev_major = major(node.device());
  status->stx_rdev_minor = minor(node.device());
  status->stx_size = size_of(node);
  status->stx_blocks = status->stx_attributes = 0;
  return 0;
}

long describe_file_system(const Node& node, void* status) {
  return sys(SYS_statfs, mount_of(node), status);
}

std::uint16_t shown_mode(mode_t mode, std::uint64_t inode) {
  constexpr std::uint16_t kOfAnonymousInode = 0600;
  return S_ISFIFO(mode) && may_be_fake(mode, inode) ? kOfAnonymousInode
                                                    : static_cast<std::uint16_t>(mode);
}

}  // namespace hblsim::preload
