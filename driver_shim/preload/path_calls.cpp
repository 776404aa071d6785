// System calls that take or give a path, or describe a file. Fake files treat everyone as a user
// who is not root, so nothing in them can be changed.
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include <algorithm>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/file_status.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/paths.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

enum class Action : std::uint8_t {
  kOpen,
  kStat,
  kStatx,
  kStatfs,
  kAccess,
  kReadLink,
  kUseStandIn,
  kCreate,
  kRefuse,  // with the row's error
};

// One path of one call.
struct Row {
  enum Start : bool { kCwd, kFolder };  // whether a folder's descriptor comes before the path
  enum Link : bool { kKeep, kFollow };

  long number;
  Action action;
  std::uint8_t path;
  Start start;
  Link link;
  std::uint8_t at_flags = 0;  // the argument with the AT_ flags, if any
  int error = 0;
};

using enum Action;
using enum Row::Start;
using enum Row::Link;

constexpr auto kRows = std::to_array<Row>({
    {SYS_openat, kOpen, 1, kFolder, kFollow},
    {SYS_newfstatat, kStat, 1, kFolder, kFollow, 3},
    {SYS_open, kOpen, 0, kCwd, kFollow},
    {SYS_creat, kOpen, 0, kCwd, kFollow},
    {SYS_openat2, kOpen, 1, kFolder, kFollow},
    {SYS_stat, kStat, 0, kCwd, kFollow},
    {SYS_lstat, kStat, 0, kCwd, kKeep},
    {SYS_statx, kStatx, 1, kFolder, kFollow, 2},
    {SYS_statfs, kStatfs, 0, kCwd, kFollow},
    {SYS_access, kAccess, 0, kCwd, kFollow},
    {SYS_faccessat, kAccess, 1, kFolder, kFollow},
    {SYS_faccessat2, kAccess, 1, kFolder, kFollow, 3},
    {SYS_readlink, kReadLink, 0, kCwd, kKeep},
    {SYS_readlinkat, kReadLink, 1, kFolder, kKeep},
    {SYS_chdir, kUseStandIn, 0, kCwd, kFollow},
    {SYS_inotify_add_watch, kUseStandIn, 1, kCwd, kFollow},
    {SYS_mkdir, kCreate, 0, kCwd, kKeep},
    {SYS_mkdirat, kCreate, 1, kFolder, kKeep},
    {SYS_mknod, kCreate, 0, kCwd, kKeep},
    {SYS_mknodat, kCreate, 1, kFolder, kKeep},
    {SYS_symlink, kCreate, 1, kCwd, kKeep},
    {SYS_symlinkat, kCreate, 2, kFolder, kKeep},
    {SYS_link, kRefuse, 0, kCwd, kKeep, 0, EPERM},
    {SYS_link, kCreate, 1, kCwd, kKeep},
    {SYS_linkat, kRefuse, 1, kFolder, kKeep, 0, EPERM},
    {SYS_linkat, kCreate, 3, kFolder, kKeep},
    {SYS_rename, kRefuse, 0, kCwd, kKeep, 0, EACCES},
    {SYS_rename, kCreate, 1, kCwd, kKeep},
    {SYS_renameat, kRefuse, 1, kFolder, kKeep, 0, EACCES},
    {SYS_renameat, kCreate, 3, kFolder, kKeep},
    {SYS_renameat2, kRefuse, 1, kFolder, kKeep, 0, EACCES},
    {SYS_renameat2, kCreate, 3, kFolder, kKeep},
    {SYS_unlink, kRefuse, 0, kCwd, kKeep, 0, EACCES},
    {SYS_unlinkat, kRefuse, 1, kFolder, kKeep, 0, EACCES},
    {SYS_rmdir, kRefuse, 0, kCwd, kKeep, 0, EACCES},
    {SYS_truncate, kRefuse, 0, kCwd, kFollow, 0, EACCES},
    {SYS_utimensat, kRefuse, 1, kFolder, kFollow, 3, EACCES},
    {SYS_chmod, kRefuse, 0, kCwd, kFollow, 0, EPERM},
    {SYS_fchmodat, kRefuse, 1, kFolder, kFollow, 0, EPERM},
    {SYS_chown, kRefuse, 0, kCwd, kFollow, 0, EPERM},
    {SYS_lchown, kRefuse, 0, kCwd, kKeep, 0, EPERM},
    {SYS_fchownat, kRefuse, 1, kFolder, kFollow, 4, EPERM},
    {SYS_getxattr, kRefuse, 0, kCwd, kFollow, 0, ENODATA},
    {SYS_lgetxattr, kRefuse, 0, kCwd, kKeep, 0, ENODATA},
    {SYS_listxattr, kRefuse, 0, kCwd, kFollow},  // an empty list
    {SYS_llistxattr, kRefuse, 0, kCwd, kKeep},
    {SYS_name_to_handle_at, kRefuse, 1, kFolder, kKeep, 0, EOPNOTSUPP},
});

int open_flags(const SystemCall& call, const Row& row) {
  if (call.number == SYS_creat) return O_CREAT | O_WRONLY | O_TRUNC;
  if (call.number == SYS_openat2) return static_cast<int>(call.arg<const open_how*>(2)->flags);
  return call.arg<int>(row.path + 1);
}

bool must_be_new(int flags) { return (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL); }

long open_fake(const Node& node, int flags) {
  if ((flags & O_DIRECTORY) != 0 && !S_ISDIR(node.mode)) return -ENOTDIR;
  if ((flags & O_PATH) == 0) {
    if (must_be_new(flags)) return -EEXIST;
    if (S_ISLNK(node.mode)) return -ELOOP;
    if (S_ISCHR(node.mode)) {
      channel::Text<64> path{};
      node.path(path.data(), path.size() - 1);
      return open_device(path.data(), flags);
    }
    const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
    if (S_ISDIR(node.mode) && (writes || (flags & O_CREAT) != 0)) return -EISDIR;
    if (writes || (node.mode & S_IROTH) == 0) return -EACCES;
  }
  return sys(SYS_open, StandIn(node).path(), flags & ~O_CREAT);
}

Served open_real(const char* path, int flags) {
  if (in_lockstep() && std::strcmp(path, "/proc/cpuinfo") == 0) return open_cpuinfo(flags);
  return {};
}

long give_target(const SystemCall& call, const Row& row, std::string_view target) {
  const int room = call.arg<int>(row.path + 2);
  return room <= 0 ? -EINVAL : static_cast<long>(target.copy(call.arg<char*>(row.path + 1), room));
}

[[gnu::noinline]] long read_real_link(const SystemCall& call, const Row& row) {
  std::array<char, PATH_MAX> target;
  SystemCall own = call;
  own.set(row.path + 1, target.data());
  own.args[row.path + 2] = target.size();
  long length = own.run();
  if (length < 0) return length;
  translate_name(target.data(), length, target.size());
  return give_target(call, row, {target.data(), target.data() + length});
}

[[gnu::noinline]] long get_working_folder(char* into, std::size_t room) {
  std::array<char, PATH_MAX> name;
  long length = sys(SYS_getcwd, name.data(), name.size());
  if (length <= 0) return length;
  translate_name(name.data(), --length, name.size() - 1);
  name[length++] = '\0';
  if (static_cast<std::size_t>(length) > room) return -ERANGE;
  std::memcpy(into, name.data(), length);
  return length;
}

long describe_real(const SystemCall& call, struct stat* status) {
  const long result = call.run();
  if (result == 0) status->st_mode = shown_mode(status->st_mode, status->st_ino);
  return result;
}

long describe_real(const SystemCall& call, struct statx* status) {
  const long result = call.run();
  if (result == 0) status->stx_mode = shown_mode(status->stx_mode, status->stx_ino);
  return result;
}

[[gnu::noinline]] long serve_fake(SystemCall& call, const Row& row, const Node& node) {
  const std::size_t next = row.path + 1;
  switch (row.action) {
    case kOpen:
      return open_fake(node, open_flags(call, row));
    case kStat:
      return describe(node, call.arg<struct stat*>(next));
    case kStatx:
      return describe(node, call.arg<struct statx*>(4), call.arg<unsigned>(3));
    case kStatfs:
      return describe_file_system(node, call.arg<void*>(next));
    case kAccess:
      return (call.args[next] & S_IRWXO & ~node.mode) != 0 ? -EACCES : 0;
    case kReadLink:
      return S_ISLNK(node.mode) ? give_target(call, row, node.text()) : -EINVAL;
    case kUseStandIn: {
      const StandIn stand_in(node);
      call.set(row.path, stand_in.path());
      return call.run();
    }
    case kCreate:
      return -EEXIST;
    default:
      return -row.error;
  }
}

Served serve_real(SystemCall& call, const Row& row) {
  switch (row.action) {
    case kOpen:
      return open_real(call.arg<const char*>(row.path), open_flags(call, row));
    case kStat:
      return describe_real(call, call.arg<struct stat*>(row.path + 1));
    case kStatx:
      return describe_real(call, call.arg<struct statx*>(4));
    case kReadLink:
      return read_real_link(call, row);
    default:
      return {};
  }
}

[[gnu::noinline]] Served serve_named(SystemCall& call, const Row* row, int folder, bool follow);

Served serve_row(SystemCall& call, const Row* row) {
  const char* const path = call.arg<const char*>(row->path);
  const int folder = row->start == kFolder ? call.arg<int>(row->path - 1) : AT_FDCWD;
  const int at_flags = row->at_flags != 0 ? call.arg<int>(row->at_flags) : 0;
  const bool is_empty = path == nullptr || path[0] == '\0';
  if (is_empty && (at_flags & AT_EMPTY_PATH) == 0 && call.number != SYS_readlinkat) return {};
  if (is_empty && folder != AT_FDCWD) {
    const Node* const node = node_behind(folder);
    return node != nullptr ? serve_fake(call, *row, *node) : serve_real(call, *row);
  }
  // Its paths start from a root of the caller's own.
  if (call.number == SYS_openat2 && (call.arg<open_how*>(2)->resolve & RESOLVE_IN_ROOT) != 0) {
    return {};
  }
  const int flags = row->action == kOpen ? open_flags(call, *row) : 0;
  return serve_named(call, row, folder,
                     row->link == kFollow && (at_flags & AT_SYMLINK_NOFOLLOW) == 0 &&
                         (flags & O_NOFOLLOW) == 0 && !must_be_new(flags));
}

Served serve_named(SystemCall& call, const Row* row, int folder, bool follow) {
  const char* const path = call.arg<const char*>(row->path);
  const Lookup found(folder, path != nullptr ? path : "", follow);
  if (found.fake != nullptr) return serve_fake(call, *row, *found.fake);
  // The kernel says why this chip has none.
  if (found.error == ENOENT && row->action == kOpen &&
      std::strcmp(path, "/dev/infiniband/rdma_cm") == 0)
    return open_device(path, open_flags(call, *row));
  if (found.error != 0) {
    const bool creates =
        row->action == kCreate || (row->action == kOpen && (open_flags(call, *row) & O_CREAT) != 0);
    return creates && found.lacks_only_last_name ? -EACCES : -found.error;
  }
  if (found.real_path != nullptr) call.set(row->path, found.real_path);
  const bool has_second_path = row + 1 != kRows.end() && row[1].number == row->number;
  const Served result = has_second_path ? serve_row(call, row + 1) : serve_real(call, *row);
  return result || found.real_path == nullptr ? result : call.run();
}

}  // namespace

Served serve_path_call(SystemCall& call) {
  if (call.number == SYS_getcwd) return get_working_folder(call.arg<char*>(0), call.args[1]);
  if (call.number == SYS_fstat) {
    const Node* const node = node_behind(call.arg<int>(0));
    auto* const status = call.arg<struct stat*>(1);
    return node != nullptr ? describe(*node, status) : describe_real(call, status);
  }
  if (call.number == SYS_fstatfs) {
    const Node* const node = node_behind(call.arg<int>(0));
    return node != nullptr ? describe_file_system(*node, call.arg<void*>(1)) : Served{};
  }
  const Row* const row = std::ranges::find(kRows, call.number, &Row::number);
  return row != kRows.end() ? serve_row(call, row) : Served{};
}

}  // namespace hblsim::preload
