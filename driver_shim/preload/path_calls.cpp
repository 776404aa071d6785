// System calls that take or give a path, or describe a file.
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/paths.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

constexpr mode_t kNodeMode = S_IFCHR | 0666;

// Which argument is the path: the first, or the second, after a folder. -1 if there is none.
int path_argument(long number) {
  switch (number) {
    case SYS_open:
    case SYS_creat:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_readlink:
    case SYS_chdir:
    case SYS_statfs:
    case SYS_getxattr:
    case SYS_lgetxattr:
    case SYS_listxattr:
    case SYS_llistxattr:
      return 0;
    case SYS_openat:
    case SYS_openat2:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_readlinkat:
    case SYS_name_to_handle_at:
    case SYS_inotify_add_watch:
      return 1;
    default:
      return -1;
  }
}

Served open_path(const SystemCall& call, const MappedPath& path, int flags) {
  const char* const name = path.real();
  if (in_lockstep() && std::strcmp(name, "/proc/cpuinfo") == 0) return open_cpuinfo(flags);
  // An MPI rank waits for its launcher before it opens a card. This is how the loader opens a file.
  if (flags == (O_RDONLY | O_CLOEXEC) && std::strstr(name, "/libmpi.so") != nullptr &&
      sys(SYS_access, name, F_OK) == 0) {
    join();
  }
  if ((flags & (O_PATH | O_DIRECTORY)) == 0 && path.device() != 0) {
    return open_device(path.usual(), flags);
  }
  return call.run();
}

// The device number that a file should show, given what Linux says of it; or 0.
dev_t device_behind(const MappedPath* path, mode_t mode, std::uint64_t inode) {
  if (S_ISREG(mode)) return path != nullptr ? path->device() : 0;
  const channel::FakeFile* file = S_ISFIFO(mode) ? fake_file_with_inode(inode) : nullptr;
  return file != nullptr ? file->device : 0;
}

long describe(const SystemCall& call, const MappedPath* path, struct stat* status) {
  if (const long error = call.run(); error != 0) return error;
  if (const dev_t device = device_behind(path, status->st_mode, status->st_ino); device != 0) {
    status->st_mode = kNodeMode;
    status->st_rdev = device;
    status->st_size = status->st_blocks = 0;
  }
  return 0;
}

long describe(const SystemCall& call, const MappedPath* path, struct statx* status) {
  if (const long error = call.run(); error != 0) return error;
  if (const dev_t device = device_behind(path, status->stx_mode, status->stx_ino); device != 0) {
    status->stx_mode = kNodeMode;
    status->stx_rdev_major = major(device);
    status->stx_rdev_minor = minor(device);
    status->stx_size = status->stx_blocks = 0;
  }
  return 0;
}

[[gnu::noinline]] long read_link(SystemCall call, std::size_t index) {
  auto* const into = call.arg<char*>(index + 1);
  const int room = call.arg<int>(index + 2);
  if (room <= 0) return -EINVAL;
  std::array<char, PATH_MAX + 1> target;
  call.set(index + 1, target.data());
  call.args[index + 2] = PATH_MAX;
  long length = call.run();
  if (length < 0) return length;
  target[length] = '\0';
  length = static_cast<long>(unmap_path(target.data(), length));
  if (std::strncmp(target.data(), "pipe:[", 6) == 0) {
    if (const auto* file = fake_file_with_inode(std::strtoull(&target[6], nullptr, 10))) {
      length = stpcpy(target.data(), file->path.data()) - target.data();
    }
  }
  length = std::min<long>(length, room);
  std::memcpy(into, target.data(), length);
  return length;
}

[[gnu::noinline]] long get_working_folder(char* into, std::size_t room) {
  std::array<char, PATH_MAX> name;
  const long result = sys(SYS_getcwd, name.data(), name.size());
  if (result <= 0) return result;
  const std::size_t bytes = unmap_path(name.data(), result - 1) + 1;
  if (bytes > room) return -ERANGE;
  std::memcpy(into, name.data(), bytes);
  return static_cast<long>(bytes);
}

[[gnu::noinline]] Served serve_with_path(SystemCall& call, std::size_t index) {
  const bool has_folder = index == 1 && call.number != SYS_inotify_add_watch;
  const MappedPath path(call.arg<const char*>(index), has_folder ? call.arg<int>(0) : AT_FDCWD);
  call.set(index, path.real());
  switch (call.number) {
    case SYS_open:
    case SYS_openat:
      return open_path(call, path, call.arg<int>(index + 1));
    case SYS_creat:
      return open_path(call, path, O_CREAT | O_WRONLY | O_TRUNC);
    case SYS_openat2: {
      if (!path.mapped() || call.args[3] != sizeof(open_how)) return call.run();
      // The mapped path is absolute, and would break the limits that are meant for the given one.
      open_how how = *call.arg<const open_how*>(2);
      how.resolve &= ~std::uint64_t{RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_NO_XDEV};
      call.set(2, &how);
      return open_path(call, path, static_cast<int>(how.flags));
    }
    case SYS_stat:
    case SYS_lstat:
    case SYS_newfstatat:
      return describe(call, &path, call.arg<struct stat*>(index + 1));
    case SYS_statx:
      return describe(call, &path, call.arg<struct statx*>(4));
    case SYS_access:
    case SYS_faccessat:
    case SYS_faccessat2:
      if (path.device() == 0) return call.run();
      return (call.args[index + 1] & X_OK) != 0 ? -EACCES : 0;
    case SYS_readlink:
    case SYS_readlinkat:
      return read_link(call, index);
    default:
      return call.run();
  }
}

}  // namespace

Served serve_path_call(SystemCall& call) {
  if (call.number == SYS_fstat) return describe(call, nullptr, call.arg<struct stat*>(1));
  if (call.number == SYS_getcwd) return get_working_folder(call.arg<char*>(0), call.args[1]);
  const int index = path_argument(call.number);
  return index >= 0 ? serve_with_path(call, index) : Served{};
}

}  // namespace hblsim::preload
