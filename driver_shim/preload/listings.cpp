// Lists the fake folders in order of name. The real file system under them has an order of its
// own, which would decide the card that a program takes for the first.
#include <dirent.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "driver_shim/preload/paths.h"
#include "driver_shim/preload/session.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

bool is_in_tree(int fd) {
  channel::Text<32> link;
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
  channel::Text<2048> name;
  const long length = sys(SYS_readlink, link.data(), name.data(), name.size() - 1);
  return length > 0 && static_cast<long>(unmap_path(name.data(), length)) != length;
}

struct Listing {
  alignas(dirent64) std::array<char, 256 << 10> bytes;
  std::array<dirent64*, (256 << 10) / 24> entries;  // none is shorter than 24 bytes
};

// The descriptor's offset counts the entries given so far.
long list_in_order(int fd, char* into, std::size_t room, Listing& listing) {
  long next = sys(SYS_lseek, fd, 0, SEEK_CUR);
  const long folder = sys(SYS_openat, fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return folder;
  const long bytes = sys(SYS_getdents64, folder, listing.bytes.data(), listing.bytes.size());
  sys(SYS_close, folder);
  long count = 0;
  for (long at = 0; at < bytes; at += listing.entries[count++]->d_reclen) {
    listing.entries[count] = reinterpret_cast<dirent64*>(&listing.bytes[at]);
  }
  std::sort(
      listing.entries.begin(), listing.entries.begin() + count,
      [](const dirent64* a, const dirent64* b) { return strverscmp(a->d_name, b->d_name) < 0; });
  std::size_t given = 0;
  while (next < count && given + listing.entries[next]->d_reclen <= room) {
    dirent64& entry = *listing.entries[next];
    entry.d_off = ++next;
    std::memcpy(into + given, &entry, entry.d_reclen);
    given += entry.d_reclen;
  }
  sys(SYS_lseek, fd, next, SEEK_SET);
  return given == 0 && next < count ? -EINVAL : static_cast<long>(given);
}

}  // namespace

Served serve_listing_call(SystemCall& call) {
  if (call.number != SYS_getdents64 || !is_in_tree(call.arg<int>(0))) return {};
  const long memory =
      sys(SYS_mmap, 0, sizeof(Listing), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (memory < 0) return memory;
  const long result = list_in_order(call.arg<int>(0), call.arg<char*>(1), call.arg<unsigned>(2),
                                    *reinterpret_cast<Listing*>(memory));
  sys(SYS_munmap, memory, sizeof(Listing));
  return result;
}

}  // namespace hblsim::preload
