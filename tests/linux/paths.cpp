// The same few files, by every way of looking at them.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "tests/linux/checks.h"

namespace hblsim::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kNode = "/dev/infiniband/uverbs0";
constexpr const char* kLink = "/sys/class/infiniband/hbl_0";
constexpr const char* kFolder = "/sys/class/infiniband/hbl_0/ports/1";
constexpr const char* kFile = "/sys/class/infiniband/hbl_0/ports/1/state";

// Leaves out the parent device, which Soft-RoCE lacks.
std::string shorten(std::string path) {
  const std::size_t from = path.find("/devices/");
  const std::size_t to = path.find("/infiniband", from);
  return to == std::string::npos ? path : path.replace(from, to - from, "/devices/PARENT");
}

std::string described(long outcome, const struct stat& status) {
  if (outcome != 0) return result(outcome);
  return octal(status.st_mode) + ", device " + std::to_string(major(status.st_rdev)) + ':' +
         std::to_string(minor(status.st_rdev)) +
         (S_ISDIR(status.st_mode) ? "" : ", size " + std::to_string(status.st_size));
}

std::string stat_at(int folder, const std::string& path, int flags = 0) {
  struct stat status {};
  return described(fstatat(folder, path.c_str(), &status, flags), status);
}

std::string link_at(int folder, const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t bytes = readlinkat(folder, path.c_str(), target.data(), target.size() - 1);
  return bytes < 0 ? result(bytes) : shorten(target.data());
}

std::string opened(long fd) {
  if (fd < 0) return result(fd);
  struct stat status {};
  std::string answer = described(fstat(static_cast<int>(fd), &status), status) + ", at " +
                       link_at(AT_FDCWD, "/proc/self/fd/" + std::to_string(fd));
  close(static_cast<int>(fd));
  return answer;
}

void check_one(const std::string& name, const char* path) {
  say(name + " stat", stat_at(AT_FDCWD, path));
  say(name + " lstat", stat_at(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW));
  struct stat status {};
  say(name + " raw stat", described(syscall(SYS_stat, path, &status), status));
  struct statx wide {};
  say(name + " statx", result(statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &wide)));
  say(name + " statx agrees", wide.stx_mode == status.st_mode && wide.stx_ino == status.st_ino &&
                                  wide.stx_rdev_minor == minor(status.st_rdev) &&
                                  makedev(wide.stx_dev_major, wide.stx_dev_minor) == status.st_dev);
  say(name + " with a slash", stat_at(AT_FDCWD, path + std::string("/"), AT_SYMLINK_NOFOLLOW));
  say(name + " access", result(access(path, R_OK)) + ' ' + result(access(path, W_OK)) + ' ' +
                            result(access(path, X_OK)));
  say(name + " readlink", link_at(AT_FDCWD, path));
  std::error_code error;
  const fs::path full = fs::canonical(path, error);
  say(name + " realpath", error ? code(error.value()) : shorten(full));
  say(name + " open", opened(open(path, O_RDONLY)));
  open_how how{.flags = O_RDONLY};
  say(name + " openat2", opened(syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how)));
  say(name + " open to write", opened(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600)));
  say(name + " open as new", opened(open(path, O_WRONLY | O_CREAT | O_EXCL, 0600)));
  say(name + " open as a folder", opened(open(path, O_RDONLY | O_DIRECTORY)));
  say(name + " open with no follow", opened(open(path, O_RDONLY | O_NOFOLLOW)));
  say(name + " open as a path", opened(open(path, O_PATH | O_NOFOLLOW)));
  say(name + " chdir", result(chdir(path)));
  require(chdir("/") == 0, "chdir");
  say(name + " getxattr", result(getxattr(path, "user.none", nullptr, 0)));
  say(name + " mkdir", result(mkdir(path, 0700)));
  say(name + " unlink", result(unlink(path)));
  say(name + " chmod", result(chmod(path, 0700)));
}

// The types of those of a folder's entries that are among `wanted`.
std::string listed(DIR* folder, const std::set<std::string>& wanted) {
  if (folder == nullptr) return made(folder);
  std::multiset<std::string> found;
  while (const dirent* entry = readdir(folder)) {
    if (!wanted.contains(entry->d_name)) continue;
    found.insert(entry->d_name + ('=' + std::to_string(entry->d_type)));
  }
  closedir(folder);
  std::string all = "has";
  for (const std::string& one : found) all += ' ' + one;
  return all;
}

void check_listings() {
  const std::set<std::string> wanted{
      ".",       "..",      "null", "infiniband_verbs", "misc", "hbl_0", "infiniband", "1",
      "uverbs0", "231:192", "1:3",  "abi_version",      "gids", "state"};
  for (const char* path : {"/dev", "/dev/infiniband", "/sys/class", "/sys/class/infiniband",
                           "/sys/class/infiniband_verbs", "/sys/dev/char",
                           "/sys/class/infiniband/hbl_0/ports", kFolder}) {
    say(std::string("listing of ") + path, listed(opendir(path), wanted));
  }
  DIR* folder = need(opendir("/sys/class"), "opendir");
  while (readdir(folder) != nullptr) continue;
  rewinddir(folder);
  say("listing after a rewind", listed(folder, wanted));

  folder = need(opendir(kFolder), "opendir");
  for (int i = 0; i < 4; ++i) need(readdir(folder), "readdir");
  const long place = telldir(folder);
  const dirent fifth = *readdir(folder);
  seekdir(folder, place);
  say("listing after a seek", std::string(fifth.d_name) == readdir(folder)->d_name);
  struct stat status {};
  fstatat(dirfd(folder), fifth.d_name, &status, AT_SYMLINK_NOFOLLOW);
  say("listing gives the inode", fifth.d_ino == status.st_ino);
  rewinddir(folder);
  std::array<char, 48> few{};
  say("listing into 8 bytes", result(getdents64(dirfd(folder), few.data(), 8)));
  int calls = 0;
  while (getdents64(dirfd(folder), few.data(), few.size()) > 0) ++calls;
  say("listing piece by piece ends", calls > 7 && calls < 20);
  say("read of a folder", result(read(dirfd(folder), few.data(), few.size())));
  closedir(folder);

  glob_t found{};
  glob("/sys/c*/infini*/*_0/ports/1/[ls]*e", 0, nullptr, &found);
  say("glob", found.gl_pathc == 1 ? found.gl_pathv[0] : "not one");
  globfree(&found);
  static std::set<std::string> seen;
  const auto visit = [](const char* path, const struct stat* file, int, FTW*) {
    return seen.insert(path + (' ' + described(0, *file))), 0;
  };
  nftw("/dev/infiniband", visit, 4, FTW_PHYS | FTW_CHDIR);
  say("nftw", *seen.begin() + "; " + *std::next(seen.begin()));
}

void check_routes() {
  for (const char* path :
       {"/sys//class/./infiniband/hbl_0/node_type", "/sys/kernel/../class/infiniband",
        "/sys/class/infiniband/../mem/null/dev", "/sys/class/infiniband/hbl_0/../hbl_0/ports",
        "/sys/class/infiniband/hbl_0/subsystem/../mem", "/sys/dev/char/231:192/ibdev",
        "/dev/infiniband/../null", "/proc/self/root/dev/infiniband/uverbs0",
        "/sys/class/infiniband/hbl_0/node_type/..", "/sys/class/infiniband/none/.."}) {
    say(std::string("route ") + path, stat_at(AT_FDCWD, path));
  }
  const int root = open("/", O_RDONLY);
  const int folder = open(kFolder, O_RDONLY);
  const int link = open(kLink, O_PATH | O_NOFOLLOW);
  say("from the root's descriptor", opened(openat(root, kFile + 1, O_RDONLY)));
  say("from a folder's descriptor", opened(openat(folder, "gids/../pkeys/0", O_RDONLY)));
  say("up from a folder's descriptor", opened(openat(folder, "../..", O_RDONLY)));
  say("a folder's descriptor itself", stat_at(folder, "", AT_EMPTY_PATH));
  say("an empty path", stat_at(folder, ""));
  say("a link's descriptor", link_at(link, ""));
  say("through /proc", stat_at(AT_FDCWD, "/proc/self/fd/" + std::to_string(folder) + "/state"));
  say("fchdir", result(fchdir(folder)));
  say("getcwd", shorten(fs::current_path()));
  say("cwd in /proc", link_at(AT_FDCWD, "/proc/self/cwd"));
  say("from the working folder", stat_at(AT_FDCWD, "state") + "; " + stat_at(AT_FDCWD, "."));
  require(chdir("/sys/class") == 0, "chdir");
  say("from a real working folder", stat_at(AT_FDCWD, "infiniband/hbl_0/fw_ver"));
  for (const int fd : {root, folder, link}) close(fd);

  const fs::path own = fs::temp_directory_path() / ("link" + std::to_string(getpid()));
  fs::create_symlink(kLink, own);
  say("through a link of the user's", stat_at(AT_FDCWD, own / "node_type"));
  fs::remove(own);
}

void check_file_systems() {
  struct stat ours {};
  struct stat others {};
  struct statfs system {};
  stat(kFile, &ours), stat("/sys/kernel", &others), statfs(kFile, &system);
  say("sysfs is one device", ours.st_dev == others.st_dev);
  say("sysfs statfs", system.f_type);
  stat(kFolder, &ours);
  say("a port's links", static_cast<long long>(ours.st_nlink));
  stat(kNode, &ours), stat("/dev", &others);
  say("/dev is one device", ours.st_dev == others.st_dev);
  const int watcher = inotify_init1(0);
  say("inotify", result(inotify_add_watch(watcher, "/dev/infiniband", IN_CREATE)));
  close(watcher);

  const int fd = open(kFile, O_RDONLY);
  std::array<char, 64> text{};
  fstatfs(fd, &system);
  say("sysfs fstatfs", system.f_type);
  say("attribute flags", fcntl(fd, F_GETFL) & O_ACCMODE);
  say("attribute descriptor flags", fcntl(fd, F_GETFD));
  say("attribute read in part", read(fd, text.data(), 3));
  say("attribute read on", read(fd, text.data(), text.size()));
  say("attribute read at its end", read(fd, text.data(), text.size()));
  say("attribute read again", pread(fd, text.data(), text.size(), 0));
  say("attribute end", lseek(fd, -1, SEEK_END));
  say("attribute first hole", lseek(fd, 0, SEEK_HOLE));
  say("attribute data past its end", result(lseek(fd, kPage, SEEK_DATA)));
  say("attribute write", result(write(fd, "x", 1)));
  close(fd);
}

void check_tools() {
  for (const char* command :
       {"ls -ln --time-style=+ /dev/infiniband/uverbs0",
        "cd /sys/class/infiniband/hbl_0/ports/1/pkeys && ls -ln --time-style=+ && cat 0",
        "f=$(mktemp) && cp /sys/class/infiniband/hbl_0/node_type $f && wc -c <$f && rm $f",
        "find /sys/devices /dev -xdev -name uverbs0 -printf '%y %m\\n'",
        "find /sys/class/infiniband/hbl_0/ports/1/ -type d -printf '%P\\n' | sort"}) {
    FILE* output = need(popen(command, "r"), "popen");  // NOLINT(bugprone-command-processor)
    std::string text(kPage, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), output));
    std::ranges::replace(text, '\n', '$');
    say(command, text + " status " + std::to_string(pclose(output)));
  }
}

}  // namespace

void check_paths() {
  check_one("node", kNode);
  check_one("link", kLink);
  check_one("folder", kFolder);
  check_one("file", kFile);
  check_one("missing file", "/sys/class/infiniband/hbl_0/none");
  check_one("missing node", "/dev/infiniband/none");
  check_listings();
  check_routes();
  check_file_systems();
  check_tools();
}

}  // namespace hblsim::test
