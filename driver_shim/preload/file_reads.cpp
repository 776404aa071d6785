// Reads of fake folders and attributes.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "driver_shim/preload/file_status.h"
#include "driver_shim/preload/paths.h"
#include "driver_shim/preload/session.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

using file_tree::Role;

// Fills the buffer of one getdents64. The descriptor's offset counts the entries given so far.
class Listing {
 public:
  explicit Listing(const SystemCall& call)
      : fd_(call.arg<int>(0)), into_(call.arg<char*>(1)), room_(call.arg<unsigned>(2)) {}

  void add(std::string_view name, std::uint64_t inode, int type) {
    if (full_ || seen_++ < next_) return;
    constexpr std::size_t kHeadBytes = offsetof(dirent64, d_name);
    const std::size_t bytes = (kHeadBytes + name.size() + 8) / 8 * 8;
    full_ = given_ + bytes > room_;
    if (full_) return;
    dirent64 entry{
        inode, ++next_, static_cast<unsigned short>(bytes), static_cast<unsigned char>(type), {}};
    name.copy(entry.d_name, sizeof entry.d_name - 1);
    std::memcpy(into_ + given_, &entry, bytes);
    given_ += bytes;
  }

  void add(std::string_view name, const Node& node) {
    if (node.role != Role::kHidden) add(name, inode_of(node), IFTODT(node.mode));
  }

  // Those of the real folder that `shared` does not hide.
  void add_real_entries(const Node& shared) {
    const long folder = sys(SYS_openat, fd_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    alignas(dirent64) std::array<char, 1024> batch;
    for (long bytes = 0; (bytes = sys(SYS_getdents64, folder, batch.data(), batch.size())) > 0;) {
      for (long at = 0; at < bytes;) {
        const auto& entry = *reinterpret_cast<const dirent64*>(&batch[at]);
        const Node* const ours = shared.child(entry.d_name);
        if (ours == nullptr || ours->role == Role::kShared) {
          add(entry.d_name, entry.d_ino, entry.d_type);
        }
        at += entry.d_reclen;
      }
    }
    sys(SYS_close, folder);
  }

  long finish() const {
    if (next_ < 0) return -EBADF;
    sys(SYS_lseek, fd_, next_, SEEK_SET);
    return given_ == 0 && full_ ? -EINVAL : static_cast<long>(given_);
  }

 private:
  int fd_;
  char* into_;
  std::size_t room_;
  std::size_t given_ = 0;
  long next_ = sys(SYS_lseek, fd_, 0, SEEK_CUR);
  long seen_ = 0;
  bool full_ = false;
};

bool has_real_entry(int folder, const Node& node) {
  channel::Text<NAME_MAX + 1> name{};
  node.name().copy(name.data(), NAME_MAX);
  return sys(SYS_faccessat, folder, name.data(), F_OK) == 0;
}

[[gnu::noinline]] Served list_folder(const SystemCall& call) {
  const int fd = call.arg<int>(0);
  const Lookup found(fd, "", false);
  // A walk through the machine's files must not stray into the fake ones by their stand-ins.
  const std::string_view stand_ins = session.channel->tree.data();
  if (found.reached() == std::string_view(stand_ins.data(), stand_ins.size() - 1)) return 0;
  const Node* const folder = found.fake != nullptr ? found.fake : found.shared;
  if (folder == nullptr || !S_ISDIR(folder->mode)) return {};
  Listing listing(call);
  if (folder == found.shared) {
    listing.add_real_entries(*folder);
  } else {
    listing.add(".", *folder);
    listing.add("..", *folder->parent());
  }
  for (const Node* node = folder->first_child(); node != nullptr; node = node->next()) {
    if (node->role != Role::kShared || !has_real_entry(fd, *node)) listing.add(node->name(), *node);
  }
  return listing.finish();
}

// As in sysfs, a read from the start gives the value of the moment.
[[gnu::noinline]] Served read_attribute(const SystemCall& call, const Node& node) {
  if (node.read_error != 0) return -node.read_error;
  if (node.role < Role::kChanging) return {};
  const bool has_offset = call.number != SYS_read && call.number != SYS_readv && call.args[3] != -1;
  if ((has_offset ? call.args[3] : sys(SYS_lseek, call.args[0], 0, SEEK_CUR)) == 0) {
    const StandIn rewritten(node);
  }
  return {};
}

// It must agree with the size that stat gives, or cp would pad its copy with zeros.
Served seek_attribute(const SystemCall& call) {
  const int whence = call.arg<int>(2);
  const bool needs_size = whence == SEEK_END || whence == SEEK_DATA || whence == SEEK_HOLE;
  const Node* const node = needs_size ? node_behind(call.arg<int>(0)) : nullptr;
  if (node == nullptr || !S_ISREG(node->mode)) return {};
  const long offset = call.args[1];
  if (whence != SEEK_END && (offset < 0 || offset >= kAttributeBytes)) return -ENXIO;
  const long place = whence == SEEK_DATA ? offset : kAttributeBytes;
  return sys(SYS_lseek, call.args[0], whence == SEEK_END ? place + offset : place, SEEK_SET);
}

}  // namespace

Served serve_file_read_call(SystemCall& call) {
  switch (call.number) {
    case SYS_getdents64:
      return list_folder(call);
    case SYS_lseek:
      return seek_attribute(call);
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2: {
      const Node* const node = node_behind(call.arg<int>(0));
      return node != nullptr ? read_attribute(call, *node) : Served{};
    }
    default:
      return {};
  }
}

}  // namespace hblsim::preload
