#include "driver_shim/preload/remaps.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include <algorithm>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/traps.h"

namespace hblsim::preload {
namespace {

using Kind = channel::RemapKind;

struct Remap {
  Kind kind = Kind::kUnmap;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};

// In the order in which Linux makes them. Only mremap has more than one.
using Remaps = std::array<Remap, 3>;

constexpr std::uint64_t whole_pages(std::uint64_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

bool may_be_pinned(const Remap& remap) {
  const std::uint64_t bytes = std::min(remap.bytes, channel::kPinCounts * kPageBytes);
  for (std::uint64_t offset = 0; offset < bytes; offset += kPageBytes) {
    if (session.channel->pin_count(remap.address + offset) != 0) return true;
  }
  return false;
}

Remaps of_madvise(std::uint64_t address, std::uint64_t bytes, int advice) {
  constexpr int kDontNeedLocked = 24;  // newer than some distributions' headers
  constexpr int kGuardInstall = 102;
  if (advice == MADV_REMOVE) return {{{Kind::kRemove, address, bytes}}};
  // Not MADV_FREE: Linux does not reclaim a pinned page.
  if (advice != MADV_DONTNEED && advice != kDontNeedLocked && advice != kGuardInstall) return {};
  return {{{Kind::kDiscard, address, bytes}}};
}

Remaps of_mremap(const SystemCall& call) {
  const auto address = call.arg<std::uint64_t>(0);
  const std::uint64_t old_bytes = whole_pages(call.arg<std::uint64_t>(1));
  const std::uint64_t new_bytes = whole_pages(call.arg<std::uint64_t>(2));
  const std::uint64_t kept = std::min(old_bytes, new_bytes);
  const bool fixed = (call.arg<int>(3) & MREMAP_FIXED) != 0;
  return {{{Kind::kReplace, call.arg<std::uint64_t>(4), fixed ? new_bytes : 0},
           {Kind::kUnmap, address + kept, old_bytes - kept},
           {Kind::kMove, address, kept}}};
}

Remaps of_brk(std::uint64_t wanted) {
  const std::uint64_t end = whole_pages(sys(SYS_brk, 0));
  if (wanted == 0 || wanted >= end) return {};
  return {{{Kind::kUnmap, whole_pages(wanted), end - whole_pages(wanted)}}};
}

Remaps of_shmat(const SystemCall& call) {
  shmid_ds segment{};
  if ((call.arg<int>(2) & SHM_REMAP) == 0 || sys(SYS_shmctl, call.args[0], IPC_STAT, &segment) != 0)
    return {};
  return {{{Kind::kReplace, call.arg<std::uint64_t>(1) / kPageBytes * kPageBytes,
            whole_pages(segment.shm_segsz)}}};
}

Remaps remaps_of(const SystemCall& call) {
  const auto address = call.arg<std::uint64_t>(0);
  const std::uint64_t bytes = whole_pages(call.arg<std::uint64_t>(1));
  switch (call.number) {
    case SYS_munmap:
      return {{{Kind::kUnmap, address, bytes}}};
    case SYS_mmap:
      return {{{Kind::kReplace, address, (call.arg<int>(3) & MAP_FIXED) != 0 ? bytes : 0}}};
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return {{{Kind::kProtect, address,
                (~call.arg<int>(2) & (PROT_READ | PROT_WRITE)) != 0 ? bytes : 0}}};
    case SYS_madvise:
      return of_madvise(address, bytes, call.arg<int>(2));
    case SYS_mremap:
      return of_mremap(call);
    case SYS_brk:
      return of_brk(address);
    case SYS_shmat:
      return of_shmat(call);
    case SYS_shmdt:
      // Only the simulator can find the segment's size.
      return {{{Kind::kUnmap, address,
                static_cast<std::uint64_t>(notify(Op::kSegmentBytes, address))}}};
    default:
      return {};
  }
}

bool took_effect(const SystemCall& call, long result) {
  if (call.number == SYS_brk) return result == call.args[0];
  // These two change what is mapped of a range, and then report its holes.
  const bool partial = call.number == SYS_madvise || call.number == SYS_mprotect;
  return result >= 0 || (partial && result == -ENOMEM);
}

}  // namespace

long track_remap(const SystemCall& call, long (*serve)(const SystemCall&)) {
  if (!in_lockstep()) return serve(call);
  Remaps remaps = remaps_of(call);
  for (Remap& remap : remaps) {
    if (!may_be_pinned(remap)) remap.bytes = 0;
  }
  if (std::ranges::all_of(remaps, [](const Remap& remap) { return remap.bytes == 0; }))
    return serve(call);

  const TimeSlice slice;  // so that no card runs in between
  for (const auto [kind, address, bytes] : remaps) {
    if (bytes != 0 && kind != Kind::kMove)
      notify(Op::kBeforeRemap, static_cast<std::uint64_t>(kind), address, bytes);
  }
  const long result = serve(call);
  for (const auto [kind, address, bytes] : remaps) {
    const bool stayed = kind == Kind::kMove && static_cast<std::uint64_t>(result) == address;
    if (bytes != 0 && !stayed && took_effect(call, result)) {
      notify(Op::kAfterRemap, static_cast<std::uint64_t>(kind), address, bytes, result);
    }
  }
  return result;
}

long reserve_far_away(std::uint64_t bytes) {
  // Linux goes elsewhere if a sanitizer has this range.
  static std::uint64_t next_place = 0x4000'0000'0000;
  const long place =
      sys(SYS_mmap, next_place, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (place >= 0) next_place += bytes;
  return place;
}

long map_alias(std::uint64_t address, std::uint64_t bytes) {
  const long place = reserve_far_away(bytes);
  if (place < 0) return place;
  const long alias = sys(SYS_mremap, address, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, place);
  if (alias < 0) sys(SYS_munmap, place, bytes);
  return alias;
}

long memlock_limit_below(std::uint64_t bytes) {
  rlimit limit{};
  if (sys(SYS_getrlimit, RLIMIT_MEMLOCK, &limit) != 0 || bytes <= limit.rlim_cur) return -1;
  // Only Linux knows whether CAP_IPC_LOCK counts in this namespace. With PROT_NONE, no page is
  // used.
  const long locked =
      sys(SYS_mmap, 0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  if (locked >= 0) sys(SYS_munmap, locked, bytes);
  return locked == -EAGAIN || locked == -EPERM ? static_cast<long>(limit.rlim_cur) : -1;
}

}  // namespace hblsim::preload
