#include "driver_shim/preload/paths.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {
namespace {

// What the machine really has under these is hidden.
constexpr std::array<std::string_view, 6> kOwned{
    "/dev/infiniband",       "/dev/accel",
    "/sys/class/infiniband", "/sys/class/infiniband_verbs",
    "/sys/class/accel",      "/sys/class/habanalabs"};

// Of the names of devices, and of the counters that move.
constexpr std::array kTellingParts{"infiniband", "accel", "uverbs", "hw_counters",
                                   "rx_",        "tx_",   "spmu_",  "pcs_"};

bool is_under(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

bool exists(const char* path) {
  struct stat status;
  return sys(SYS_lstat, path, &status) == 0;
}

// Finding where a relative path starts costs a system call, so only likely ones are followed up.
bool is_worth_a_look(const char* path) {
  if (path[0] == '/') {
    path += std::strspn(path, "/.");
    return std::strncmp(path, "dev/", 4) == 0 || std::strncmp(path, "sys/", 4) == 0;
  }
  const auto has = [path](const char* part) { return std::strstr(path, part) != nullptr; };
  return std::ranges::any_of(kTellingParts, has);
}

// The kernel writes a port's counters only on request, and a request needs a time slice.
void refresh_counters(const char* usual) {
  const char* const port = std::strstr(usual, "/ports/");
  if (port == nullptr || std::strstr(port, "/hw_counters") == nullptr) return;
  join();
  const TimeSlice slice;
  std::snprintf(self.slot->text.data(), self.slot->text.size(), "%s", usual);
  call(Op::kRefresh);
}

// Drops "//" and "/./". ".." stays, since it may follow a symbolic link.
void tidy(char* path) {
  char* to = path;
  for (const char* from = path; *from != '\0'; ++from) {
    const bool after_slash = to != path && to[-1] == '/';
    const bool lone_dot = from[0] == '.' && (from[1] == '/' || from[1] == '\0');
    if (!after_slash || (*from != '/' && !lone_dot)) *to++ = *from;
  }
  *to = '\0';
}

// Returns the length of the folder's usual name, or a negative number.
long name_folder(int folder, char* into, std::size_t room) {
  channel::Text<32> link{"/proc/self/cwd"};
  if (folder != AT_FDCWD) std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", folder);
  const long length = sys(SYS_readlink, link.data(), into, room);
  return length < 0 ? length : static_cast<long>(unmap_path(into, length));
}

bool is_ours(std::string_view usual, const char* in_tree) {
  if (std::ranges::any_of(kOwned, [&](std::string_view owned) { return is_under(usual, owned); })) {
    return true;
  }
  if ((!is_under(usual, "/sys") && !is_under(usual, "/dev")) || !exists(in_tree)) return false;
  // Both have folders such as /sys/dev/char. Where both have a device, ours hides the real one.
  const std::string_view last = &usual[usual.rfind('/')];
  const bool names_device = usual.find(':') != std::string_view::npos && !last.starts_with("/pci");
  return names_device || !exists(usual.data());
}

}  // namespace

MappedPath::MappedPath(const char* path, int folder) : real_(path) {
  if (path == nullptr || !is_worth_a_look(path)) return;
  const std::size_t tree_length = std::strlen(session.channel->tree.data());
  char* const usual = buffer_.data() + tree_length;
  const std::size_t room = buffer_.size() - tree_length;
  const long start = path[0] == '/' ? 0 : name_folder(folder, usual, room);
  const std::size_t length = std::strlen(path);
  if (start < 0 || start + length + 2 > room) return;
  std::memcpy(buffer_.data(), session.channel->tree.data(), tree_length);
  usual[start] = '/';
  std::memcpy(usual + start + 1, path, length + 1);
  tidy(usual);
  if (!is_ours(usual, buffer_.data())) return;
  real_ = buffer_.data();
  usual_ = usual;
  refresh_counters(usual);
}

dev_t MappedPath::device() const {
  if (!mapped() || !is_under(usual_, "/dev")) return 0;
  const long file = sys(SYS_open, real_, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  channel::Text<32> text{};
  sys(SYS_read, file, text.data(), text.size() - 1);
  sys(SYS_close, file);
  unsigned major = 0;
  unsigned minor = 0;
  return std::sscanf(text.data(), "%u:%u", &major, &minor) == 2 ? makedev(major, minor) : 0;
}

std::size_t unmap_path(char* path, std::size_t length) {
  const std::string_view tree = session.channel->tree.data();
  if (length <= tree.size() || !is_under({path, length}, tree)) return length;
  length -= tree.size();
  std::memmove(path, path + tree.size(), length);
  path[length] = '\0';
  return length;
}

}  // namespace hblsim::preload
