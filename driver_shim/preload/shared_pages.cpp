#include "driver_shim/preload/shared_pages.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {
namespace {

struct Range {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};
constexpr Range kEverything{0, ~std::uint64_t{0}};

std::array<Range, 64> shared;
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

}  // namespace

long share_pages(std::uint64_t address, std::uint64_t bytes, int fd) {
  if (session.under_valgrind || shared_count == shared.size()) return -ENOTSUP;
  const int file = open_simulator_fd(fd, O_RDWR | O_CLOEXEC);
  if (file < 0) return file;
  const long mapped = sys(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_FIXED | MAP_POPULATE, file);
  sys(SYS_close, file);
  if (mapped < 0) return mapped;
  shared[shared_count++] = {address, bytes};
  return 0;
}

long unshare_pages(std::uint64_t address, std::uint64_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  if (sys(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE, kFlags, -1) < 0) die("out of memory");
  return 0;
}

void take_back_pages(const SystemCall& call) {
  if (shared_count == 0 || !in_lockstep()) return;
  const Range reach = reach_of(call);
  if (reach.bytes == 0) return;
  const TimeSlice slice;
  for (std::size_t i = shared_count; i-- > 0;) {
    const Range range = shared[i];
    if (range.address - reach.address >= reach.bytes && reach.address - range.address >= range.bytes)
      continue;
    shared[i] = shared[--shared_count];
    notify(Op::kTakeBack, range.address);
  }
}

}  // namespace hblsim::preload
