// Calls that take a path. libc's own calls bypass a preload, so fopen, glob and the like each need
// a hook.
#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/listings.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/paths.h"

namespace hblsim::preload {
namespace {

constexpr mode_t kNodeMode = S_IFCHR | 0666;

bool is_simulated_cpuinfo(const char* path) {
  return in_lockstep() && path != nullptr && std::strcmp(path, "/proc/cpuinfo") == 0;
}

mode_t mode_argument(int flags, va_list& rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

// The device number that a file should show, given what the real kernel says of it; or 0.
dev_t device_behind(const MappedPath& path, mode_t mode, std::uint64_t inode) {
  if (S_ISREG(mode)) return path.device();
  const channel::FakeFile* file = S_ISFIFO(mode) ? fake_file_with_inode(inode) : nullptr;
  return file != nullptr ? file->device : 0;
}

using Visitor = int (*)(const char*, const struct stat*, int, FTW*);
constinit thread_local Visitor visitor = nullptr;

int visit_unmapped(const char* path, const struct stat* status, int kind, FTW* place) {
  const int tree_length = static_cast<int>(std::strlen(session.channel->tree.data()));
  FTW usual{place->base - tree_length, place->level};
  return visitor(path + tree_length, status, kind, &usual);
}

}  // namespace

HOOK(int, openat, (int folder, const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  if (is_simulated_cpuinfo(path)) return static_cast<int>(libc_result(open_cpuinfo()));
  const MappedPath mapped(path, folder);
  if ((flags & (O_PATH | O_DIRECTORY)) == 0 && mapped.device() != 0) {
    return open_device(mapped.usual(), flags);
  }
  return REAL(openat)(folder, mapped.real(), flags, mode);
}
HOOK_ALIAS(openat64, openat);

HOOK(int, open, (const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = mode_argument(flags, rest);
  va_end(rest);
  return hook_openat(AT_FDCWD, path, flags, mode);
}
HOOK_ALIAS(open64, open);

HOOK(int, __open_2, (const char* path, int flags)) { return hook_openat(AT_FDCWD, path, flags, 0); }
HOOK_ALIAS(__open64_2, __open_2);

HOOK(int, __openat_2, (int folder, const char* path, int flags)) {
  return hook_openat(folder, path, flags, 0);
}
HOOK_ALIAS(__openat64_2, __openat_2);

HOOK(FILE*, fopen, (const char* path, const char* mode)) {
  const MappedPath mapped(path);
  if (!is_simulated_cpuinfo(path) && mapped.device() == 0) return REAL(fopen)(mapped.real(), mode);
  const int fd = hook_open(path, O_RDWR | (std::strchr(mode, 'e') != nullptr ? O_CLOEXEC : 0));
  return fd < 0 ? nullptr : fdopen(fd, "r");
}
HOOK_ALIAS(fopen64, fopen);

HOOK(int, fstatat, (int folder, const char* path, struct stat* status, int flags)) {
  const MappedPath mapped(path, folder);
  if (REAL(fstatat)(folder, mapped.real(), status, flags) != 0) return -1;
  if (const dev_t device = device_behind(mapped, status->st_mode, status->st_ino); device != 0) {
    status->st_mode = kNodeMode;
    status->st_rdev = device;
    status->st_size = status->st_blocks = 0;
  }
  return 0;
}
HOOK_ALIAS(fstatat64, fstatat);

HOOK(int, stat, (const char* path, struct stat* status)) {
  return hook_fstatat(AT_FDCWD, path, status, 0);
}
HOOK_ALIAS(stat64, stat);

HOOK(int, lstat, (const char* path, struct stat* status)) {
  return hook_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
HOOK_ALIAS(lstat64, lstat);

HOOK(int, fstat, (int fd, struct stat* status)) {
  return fd < 0 ? fail(EBADF) : hook_fstatat(fd, "", status, AT_EMPTY_PATH);
}
HOOK_ALIAS(fstat64, fstat);

// Programs built against glibc before 2.33 use these.
HOOK(int, __xstat, (int, const char* path, struct stat* status)) { return hook_stat(path, status); }
HOOK_ALIAS(__xstat64, __xstat);
HOOK(int, __lxstat, (int, const char* path, struct stat* status)) {
  return hook_lstat(path, status);
}
HOOK_ALIAS(__lxstat64, __lxstat);
HOOK(int, __fxstat, (int, int fd, struct stat* status)) { return hook_fstat(fd, status); }
HOOK_ALIAS(__fxstat64, __fxstat);
HOOK(int, __fxstatat, (int, int folder, const char* path, struct stat* status, int flags)) {
  return hook_fstatat(folder, path, status, flags);
}
HOOK_ALIAS(__fxstatat64, __fxstatat);

HOOK(int, statx, (int folder, const char* path, int flags, unsigned mask, struct statx* status)) {
  const MappedPath mapped(path, folder);
  if (REAL(statx)(folder, mapped.real(), flags, mask, status) != 0) return -1;
  if (const dev_t device = device_behind(mapped, status->stx_mode, status->stx_ino); device != 0) {
    status->stx_mode = kNodeMode;
    status->stx_rdev_major = major(device);
    status->stx_rdev_minor = minor(device);
    status->stx_size = status->stx_blocks = 0;
  }
  return 0;
}

HOOK(ssize_t, readlinkat, (int folder, const char* path, char* into, std::size_t room)) {
  std::array<char, PATH_MAX + 1> target;
  if (room == 0) return fail(EINVAL);
  ssize_t length =
      REAL(readlinkat)(folder, MappedPath(path, folder).real(), target.data(), PATH_MAX);
  if (length < 0) return -1;
  target[length] = '\0';
  length = static_cast<ssize_t>(unmap_path(target.data(), length));
  if (std::strncmp(target.data(), "pipe:[", 6) == 0) {
    if (const auto* file = fake_file_with_inode(std::strtoull(&target[6], nullptr, 10))) {
      length = stpcpy(target.data(), file->path.data()) - target.data();
    }
  }
  length = std::min<ssize_t>(length, static_cast<ssize_t>(room));
  std::memcpy(into, target.data(), length);
  return length;
}

HOOK(ssize_t, readlink, (const char* path, char* into, std::size_t room)) {
  return hook_readlinkat(AT_FDCWD, path, into, room);
}

HOOK(ssize_t, __readlinkat_chk,
     (int folder, const char* path, char* into, std::size_t room, std::size_t size)) {
  if (room > size) __chk_fail();
  return hook_readlinkat(folder, path, into, room);
}

HOOK(ssize_t, __readlink_chk, (const char* path, char* into, std::size_t room, std::size_t size)) {
  return hook___readlinkat_chk(AT_FDCWD, path, into, room, size);
}

HOOK(char*, realpath, (const char* path, char* into)) {
  char* const resolved = REAL(realpath)(MappedPath(path).real(), into);
  if (resolved != nullptr) unmap_path(resolved, std::strlen(resolved));
  return resolved;
}

HOOK(char*, __realpath_chk, (const char* path, char* into, std::size_t size)) {
  if (size < PATH_MAX) __chk_fail();
  return hook_realpath(path, into);
}

HOOK(char*, canonicalize_file_name, (const char* path)) { return hook_realpath(path, nullptr); }

HOOK(char*, getcwd, (char* into, std::size_t room)) {
  char* const name = REAL(getcwd)(into, room);
  if (name != nullptr) unmap_path(name, std::strlen(name));
  return name;
}

HOOK(int, faccessat, (int folder, const char* path, int mode, int flags)) {
  const MappedPath mapped(path, folder);
  if (mapped.device() != 0) return (mode & X_OK) != 0 ? fail(EACCES) : 0;
  return REAL(faccessat)(folder, mapped.real(), mode, flags);
}

HOOK(int, access, (const char* path, int mode)) { return hook_faccessat(AT_FDCWD, path, mode, 0); }

HOOK(int, eaccess, (const char* path, int mode)) {
  return hook_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
HOOK_ALIAS(euidaccess, eaccess);

HOOK(DIR*, opendir, (const char* path)) {
  const MappedPath mapped(path);
  DIR* const folder = REAL(opendir)(mapped.real());
  if (folder != nullptr && mapped.mapped()) list_in_order(folder);
  return folder;
}

HOOK(int, chdir, (const char* path)) { return REAL(chdir)(MappedPath(path).real()); }

HOOK(int, statfs, (const char* path, struct statfs* status)) {
  return REAL(statfs)(MappedPath(path).real(), status);
}
HOOK_ALIAS(statfs64, statfs);

HOOK(ssize_t, getxattr, (const char* path, const char* name, void* into, std::size_t room)) {
  return REAL(getxattr)(MappedPath(path).real(), name, into, room);
}

HOOK(ssize_t, lgetxattr, (const char* path, const char* name, void* into, std::size_t room)) {
  return REAL(lgetxattr)(MappedPath(path).real(), name, into, room);
}

HOOK(ssize_t, listxattr, (const char* path, char* into, std::size_t room)) {
  return REAL(listxattr)(MappedPath(path).real(), into, room);
}

HOOK(ssize_t, llistxattr, (const char* path, char* into, std::size_t room)) {
  return REAL(llistxattr)(MappedPath(path).real(), into, room);
}

HOOK(int, scandir,
     (const char* path, dirent*** entries, int (*filter)(const dirent*),
      int (*compare)(const dirent**, const dirent**))) {
  return REAL(scandir)(MappedPath(path).real(), entries, filter, compare);
}
HOOK_ALIAS(scandir64, scandir);

HOOK(int, glob,
     (const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found)) {
  if ((flags & GLOB_ALTDIRFUNC) == 0 && found != nullptr) {
    found->gl_opendir = [](const char* path) -> void* { return hook_opendir(path); };
    found->gl_readdir = [](void* folder) { return readdir(static_cast<DIR*>(folder)); };
    found->gl_closedir = [](void* folder) { closedir(static_cast<DIR*>(folder)); };
    found->gl_stat = hook_stat;
    found->gl_lstat = hook_lstat;
  }
  return REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}
HOOK_ALIAS(glob64, glob);

HOOK(int, nftw, (const char* path, Visitor visit, int descriptors, int flags)) {
  const MappedPath mapped(path);
  if (!mapped.mapped()) return REAL(nftw)(path, visit, descriptors, flags);
  const Visitor outer = visitor;
  visitor = visit;
  const int result = REAL(nftw)(mapped.real(), visit_unmapped, descriptors, flags);
  visitor = outer;
  return result;
}
HOOK_ALIAS(nftw64, nftw);

}  // namespace hblsim::preload
