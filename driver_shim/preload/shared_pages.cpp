#include "driver_shim/preload/shared_pages.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/remaps.h"

namespace hblsim::preload {
namespace {

struct Range {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};
constexpr Range kEverything{0, ~std::uint64_t{0}};

struct Shared {
  std::uint64_t address;
  std::uint64_t bytes;
  std::uint64_t aside;  // where the program's own mapping waits, without its pages
};
std::array<Shared, channel::kMostSharedRanges> shared;
std::size_t shared_count = 0;

Range reach_of(const SystemCall& call) {
  const Range given{call.arg<std::uint64_t>(0), call.arg<std::uint64_t>(1)};
  switch (call.number) {
    case SYS_mmap:
      return (call.arg<int>(3) & MAP_FIXED) != 0 ? given : Range{};
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_mbind:
      return given;
    case SYS_brk: {
      const auto end = static_cast<std::uint64_t>(sys(SYS_brk, 0));
      const bool shrinks = given.address != 0 && given.address < end;
      return shrinks ? Range{given.address, end - given.address} : Range{};
    }
    case SYS_clone:
      return (call.args[0] & CLONE_THREAD) != 0 ? Range{} : kEverything;
    case SYS_clone3:
      return (call.arg<const clone_args*>(0)->flags & CLONE_THREAD) != 0 ? Range{} : kEverything;
    case SYS_fork:
    case SYS_vfork:
    case SYS_mremap:
    case SYS_shmat:
    case SYS_mlockall:
    case SYS_userfaultfd:
      return kEverything;
    default:
      return {};
  }
}

long move(std::uint64_t from, std::uint64_t bytes, std::uint64_t to) {
  return sys(SYS_mremap, from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

// The mapping that comes back is the one that left, so Linux joins it to its neighbours again.
void restore(Shared& pages) {
  const auto [address, bytes, aside] = std::exchange(pages, shared[--shared_count]);
  // A sanitizer's memcpy would take offence at the heap's gaps.
  asm volatile("mov %0, %%rdi; mov %1, %%rsi; mov %2, %%rcx; rep movsb"
               :
               : "g"(aside), "g"(address), "g"(bytes)
               : "rdi", "rsi", "rcx", "memory");
  if (move(aside, bytes, address) < 0) die("cannot restore the pages at %#lx", address);
}

void take_back(Range reach) {
  const TimeSlice slice;
  for (std::size_t i = shared_count; i-- > 0;) {
    const Shared pages = shared[i];
    if (pages.address - reach.address >= reach.bytes &&
        reach.address - pages.address >= pages.bytes)
      continue;
    restore(shared[i]);
    notify(Op::kTakeBack, pages.address);
  }
}

}  // namespace

long share_pages(std::uint64_t address, std::uint64_t bytes, int fd) {
  if (session.under_valgrind || session.escaped || shared_count == shared.size()) return -ENOTSUP;
  const int file = open_simulator_fd(fd, O_RDWR | O_CLOEXEC);
  if (file < 0) return file;
  const long aside = reserve_far_away(bytes);
  long result = aside < 0 ? aside : move(address, bytes, aside);
  if (result >= 0) {
    result = sys(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED | MAP_POPULATE, file);
    result >= 0 ? sys(SYS_madvise, aside, bytes, MADV_DONTNEED) : move(aside, bytes, address);
  }
  sys(SYS_close, file);
  if (result < 0) return result;
  shared[shared_count++] = {address, bytes, static_cast<std::uint64_t>(aside)};
  return 0;
}

long unshare_pages(std::uint64_t address) {
  const std::span all = std::span(shared).first(shared_count);
  if (const auto found = std::ranges::find(all, address, &Shared::address); found != all.end())
    restore(*found);
  return 0;
}

bool is_shared(std::uint64_t address, std::uint64_t bytes) {
  return std::ranges::any_of(std::span(shared).first(shared_count), [&](const Shared& pages) {
    return address - pages.address <= pages.bytes - bytes;
  });
}

void take_back_pages(const SystemCall& call) {
  if (shared_count == 0 || !in_lockstep()) return;
  if (const Range reach = reach_of(call); reach.bytes != 0) take_back(reach);
}

void take_back_all_pages() { take_back(kEverything); }

}  // namespace hblsim::preload
