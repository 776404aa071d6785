#include "driver_shim/preload/stand_ins.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>

#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

using file_tree::Role;

// The sticky bit marks it, so that fstat alone rules out nearly every other file.
constexpr mode_t kStandInRights = S_ISVTX | S_IRWXU;

constinit const Node* root = nullptr;

// Counters are read from the card, which takes a time slice.
void refresh_counters(const Node& counter) {
  join();
  const TimeSlice slice;
  auto& text = self.slot->text;
  text[std::min(counter.path(text.data(), text.size()), text.size() - 1)] = '\0';
  call(Op::kRefresh);
}

// Cuts only after writing, so that no other reader finds the file empty.
void write_file(const char* path, std::string_view text) {
  const long file = sys(SYS_open, path, O_WRONLY | O_CREAT | O_CLOEXEC, kStandInRights);
  if (file < 0) return;
  sys(SYS_fchmod, file, kStandInRights);
  sys(SYS_write, file, text.data(), text.size());
  sys(SYS_ftruncate, file, text.size());
  sys(SYS_close, file);
}

// A process outside lockstep may look while the simulator writes.
void write_changing_file(const char* path, const Node& node) {
  for (unsigned edits = 1; edits % 2 != 0 || edits != node.edits;) {
    edits = node.edits;
    write_file(path, node.text());
  }
}

// The number that follows `prefix` in `name`, or 0.
std::uint64_t number_after(std::string_view prefix, std::string_view name) {
  std::uint64_t number = 0;
  if (name.starts_with(prefix)) std::from_chars(name.begin() + prefix.size(), name.end(), number);
  return number;
}

}  // namespace

bool map_tree(int simulators_fd, std::span<char> spare) {
  const int file = open_simulator_fd(simulators_fd, O_RDONLY | O_CLOEXEC);
  const long bytes = sys(SYS_lseek, file, 0, SEEK_END);
  const bool fits = bytes <= std::ssize(spare);
  const long mapped = sys(SYS_mmap, fits ? spare.data() : nullptr, bytes, PROT_READ,
                          MAP_SHARED | (fits ? MAP_FIXED : 0), file, 0);
  sys(SYS_close, file);
  if (mapped >= 0) root = reinterpret_cast<const Node*>(mapped);
  return mapped >= 0;
}

const Node* tree_root() { return root; }

std::size_t place_of(const Node& node) {
  return reinterpret_cast<const char*>(&node) - reinterpret_cast<const char*>(root);
}

StandIn::StandIn(const Node& node) {
  std::snprintf(path_.data(), path_.size(), "%s%zu", session.channel->tree.data(), place_of(node));
  if (S_ISDIR(node.mode)) {
    if (sys(SYS_mkdir, path(), kStandInRights) == 0) sys(SYS_chmod, path(), kStandInRights);
    return;
  }
  if (node.role == Role::kCounter) refresh_counters(node);
  if (node.role >= Role::kChanging) {
    write_changing_file(path(), node);
    return;
  }
  const std::string_view text = S_ISREG(node.mode) ? node.text() : "";
  struct stat status {};
  if (sys(SYS_stat, path(), &status) != 0 || status.st_size != std::ssize(text)) {
    write_file(path(), text);
  }
}

bool may_be_fake(mode_t mode, std::uint64_t inode) {
  return S_ISFIFO(mode) ? fake_file_with_inode(inode) != nullptr : (mode & S_ISVTX) != 0;
}

bool translate_name(char* name, long& length, std::size_t room) {
  const std::string_view real(name, length);
  if (const auto* file = fake_file_with_inode(number_after("pipe:[", real))) {
    length = static_cast<long>(std::string_view(file->path.data()).copy(name, room));
    return true;
  }
  const std::uint64_t place = number_after(session.channel->tree.data(), real);
  if (place == 0) return false;
  const Node& node = *root->relative(static_cast<std::int32_t>(place));
  length = static_cast<long>(std::min(node.path(name, room), room));
  return true;
}

}  // namespace hblsim::preload
