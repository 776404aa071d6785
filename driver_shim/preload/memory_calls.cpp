// Mapping and unmapping memory, the fake devices' included.
#include <fcntl.h>
#include <sys/mman.h>

#include <bitset>

#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/remaps.h"
#include "driver_shim/preload/traps.h"

namespace hblsim::preload {
namespace {

using channel::FakeFile;
using channel::MappingKind;

// Marks, by their number modulo its size, the pages at which a device was ever mapped. It spares
// the simulator most other munmaps.
std::bitset<1 << 16> device_pages;

// Gives whether any of the range's pages was marked.
bool look_for_device_pages(std::uintptr_t start, std::size_t bytes, bool mark) {
  bool found = false;
  for (std::size_t i = 0; i * kPageBytes < bytes && i < device_pages.size(); ++i) {
    auto bit = device_pages[(start / kPageBytes + i) % device_pages.size()];
    found |= bit;
    if (mark) bit = true;
  }
  return found;
}

long map_driver_memory(void* address, std::size_t bytes, int protection, int flags,
                       std::uint64_t offset) {
  const int memory = open_simulator_fd(session.channel->memory_fd, O_RDWR | O_CLOEXEC);
  if (memory < 0) return memory;
  const long mapped = sys(SYS_mmap, address, bytes, protection, flags, memory, offset);
  sys(SYS_close, memory);
  return mapped;
}

long map_device(const FakeFile& file, void* address, std::size_t bytes, int protection, int flags,
                off_t offset) {
  if (bytes == 0 || offset % kPageBytes != 0) return -EINVAL;
  join();
  const TimeSlice slice;
  const channel::Reply reply = call(Op::kMmap, file.inode, offset, bytes, flags);
  if (reply.result < 0) return reply.result;
  const auto kind = static_cast<MappingKind>(reply.result);
  const int placement = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT);
  if (kind == MappingKind::kMemory) {
    return map_driver_memory(address, bytes, protection, MAP_SHARED | placement, reply.value);
  }
  if (!can_trap(bytes)) return -ENOMEM;
  constexpr int kReadWrite = PROT_READ | PROT_WRITE;
  const long alias = kind == MappingKind::kIndex
                         ? map_driver_memory(nullptr, bytes, kReadWrite, MAP_SHARED, reply.value)
                         : 0;
  if (alias < 0) return alias;
  // Mapped open and then shut, because memcheck would call each access to a PROT_NONE map invalid.
  const long mapped =
      sys(SYS_mmap, address, bytes, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | placement, -1);
  if (mapped < 0) {
    if (alias != 0) sys(SYS_munmap, alias, bytes);
    return mapped;
  }
  sys(SYS_mprotect, mapped, bytes, PROT_NONE);
  trap_range(mapped, bytes, reply.value, reinterpret_cast<std::uint8_t*>(alias), protection);
  return mapped;
}

long map_memory(void* address, std::size_t bytes, int protection, int flags, int fd, off_t offset) {
  if ((flags & MAP_FIXED) != 0) untrap_range(reinterpret_cast<std::uintptr_t>(address), bytes);
  const FakeFile* file = (flags & MAP_ANONYMOUS) != 0 ? nullptr : fake_file(fd);
  if (file != nullptr) {
    const long mapped = map_device(*file, address, bytes, protection, flags, offset);
    if (mapped >= 0) {
      look_for_device_pages(mapped, bytes, true);
      notify(Op::kMapped, mapped);
    }
    return mapped;
  }
  return sys(SYS_mmap, address, bytes, protection, flags, fd, offset);
}

long unmap_memory(void* address, std::size_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  // Not in_lockstep(), which is false inside track_remap's time slice.
  const bool of_note = session.joined && !self.retired &&
                       (address == MAP_FAILED || look_for_device_pages(start, bytes, false));
  const bool was_mapped = of_note && sys(SYS_msync, address, 1, MS_ASYNC) == 0;
  const long result = sys(SYS_munmap, address, bytes);
  if (result == 0) untrap_range(start, bytes);
  if (of_note && (result == 0 || address == MAP_FAILED))
    notify(Op::kUnmapped, start, bytes, was_mapped);
  return result;
}

}  // namespace

Served serve_memory_call(SystemCall& call) {
  switch (call.number) {
    case SYS_mmap:
      return track_remap(call, [](const SystemCall& mmap) {
        return map_memory(mmap.arg<void*>(0), mmap.args[1], mmap.arg<int>(2), mmap.arg<int>(3),
                          mmap.arg<int>(4), mmap.args[5]);
      });
    case SYS_munmap:
      return track_remap(call, [](const SystemCall& munmap) {
        return unmap_memory(munmap.arg<void*>(0), munmap.args[1]);
      });
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
    case SYS_brk:
    case SYS_shmat:
    case SYS_shmdt:
      return track_remap(call, [](const SystemCall& other) { return other.run(); });
    default:
      return {};
  }
}

}  // namespace hblsim::preload
