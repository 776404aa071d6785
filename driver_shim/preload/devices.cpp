#include "driver_shim/preload/devices.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bitset>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/hook.h"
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
  constexpr int kReadWrite = PROT_READ | PROT_WRITE;
  const long alias = kind == MappingKind::kIndex
                         ? map_driver_memory(nullptr, bytes, kReadWrite, MAP_SHARED, reply.value)
                         : 0;
  if (alias < 0) return alias;
  // Mapped open and then shut, because memcheck would call each access to a PROT_NONE map invalid.
  const long mapped =
      sys(SYS_mmap, address, bytes, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | placement, -1);
  if (mapped < 0) return mapped;
  sys(SYS_mprotect, mapped, bytes, PROT_NONE);
  trap_range(mapped, bytes, reply.value, reinterpret_cast<std::uint8_t*>(alias), protection);
  return mapped;
}

// Whether closing a descriptor may release a fake file, or end someone's wait.
enum class Closing : std::uint8_t { kNothing, kStream, kFakeFile };

Closing closing(int fd) {
  if (!in_lockstep())
    return fake_file(fd) != nullptr && !session.joined ? Closing::kFakeFile : Closing::kNothing;
  const Descriptor descriptor(fd);
  if (descriptor.fake != nullptr) return Closing::kFakeFile;
  return descriptor.is_stream() && !descriptor.standard ? Closing::kStream : Closing::kNothing;
}

template <class Close>
int close_and_tell(Closing what, Close close) {
  if (what == Closing::kNothing) return close();
  if (!in_lockstep()) {
    const int result = close();
    channel::post(session.channel->notifications);
    return result;
  }
  catch_up();
  const int result = close();
  call(what == Closing::kFakeFile ? Op::kClosed : Op::kSent);
  return result;
}

}  // namespace

const FakeFile* fake_file_with_inode(std::uint64_t inode) {
  if (attach() == nullptr || inode == 0) return nullptr;
  for (const FakeFile& file : session.channel->files) {
    if (file.inode == inode) return &file;
  }
  return nullptr;
}

const FakeFile* fake_file(int fd) {
  if (attach() == nullptr || session.channel->files.used == 0) return nullptr;
  return Descriptor(fd).fake;
}

int open_device(const char* path, int flags) {
  join();
  const TimeSlice slice;
  if (std::strlen(path) >= self.slot->text.size()) return fail(ENAMETOOLONG);
  stpcpy(self.slot->text.data(), path);
  note_progress();
  return static_cast<int>(libc_result(call(Op::kOpen, flags).result));
}

ssize_t read_fake_file(int fd, const FakeFile& file, void* into, std::size_t bytes) {
  join();
  const std::uint64_t inode = file.inode;
  const std::uint64_t handled = signals_handled();
  const auto read = [&] {
    return call(Op::kRead, inode, reinterpret_cast<std::uint64_t>(into), bytes).result;
  };
  long result = read();
  if (result == -EAGAIN && is_nonblocking(fd)) {
    note_empty_poll();
  } else if (result == -EAGAIN) {
    const int error = block(
        waiting_for_io("a read of an event descriptor"), OnSignal::kMayRestart,
        [&] { return is_ready(fd, POLLIN) && (result = read()) != -EAGAIN; }, handled);
    if (error != 0) result = -error;
  }
  if (result >= 0) note_progress();
  return libc_result(result);
}

HOOK(int, ioctl, (int fd, unsigned long request, ...)) {
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  const bool generic =
      request == FIONBIO || request == FIOCLEX || request == FIONCLEX || request == FIOASYNC;
  const FakeFile* file = generic ? nullptr : fake_file(fd);
  if (file == nullptr) return REAL(ioctl)(fd, request, argument);
  join();
  note_progress();
  return static_cast<int>(libc_result(
      call(Op::kIoctl, file->inode, request, reinterpret_cast<std::uint64_t>(argument)).result));
}

void* map_memory(void* address, std::size_t bytes, int protection, int flags, int fd,
                 off_t offset) {
  if ((flags & MAP_FIXED) != 0) untrap_range(reinterpret_cast<std::uintptr_t>(address), bytes);
  const FakeFile* file = (flags & MAP_ANONYMOUS) != 0 ? nullptr : fake_file(fd);
  if (file != nullptr) {
    const long mapped = map_device(*file, address, bytes, protection, flags, offset);
    if (mapped >= 0) {
      look_for_device_pages(mapped, bytes, true);
      notify(Op::kMapped, mapped);
    }
    return reinterpret_cast<void*>(libc_result(mapped));
  }
  // Allocators call this while dlsym may be calling them.
  return reinterpret_cast<void*>(
      libc_result(sys(SYS_mmap, address, bytes, protection, flags, fd, offset)));
}

int unmap_memory(void* address, std::size_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const bool of_note =
      in_lockstep() && (address == MAP_FAILED || look_for_device_pages(start, bytes, false));
  const bool was_mapped = of_note && sys(SYS_msync, address, 1, MS_ASYNC) == 0;
  const long result = sys(SYS_munmap, address, bytes);
  if (result == 0) untrap_range(start, bytes);
  if (of_note && (result == 0 || address == MAP_FAILED))
    notify(Op::kUnmapped, start, bytes, was_mapped);
  return static_cast<int>(libc_result(result));
}

// UCX overwrites these two with jumps to its own, which then come back through syscall().
HOOK(void*, mmap,
     (void* address, std::size_t bytes, int protection, int flags, int fd, off_t offset)) {
  return map_memory(address, bytes, protection, flags, fd, offset);
}
HOOK_ALIAS(mmap64, mmap);

HOOK(int, munmap, (void* address, std::size_t bytes)) { return unmap_memory(address, bytes); }

HOOK(int, close, (int fd)) {
  return close_and_tell(closing(fd), [&] { return REAL(close)(fd); });
}

HOOK(int, fclose, (FILE * stream)) {
  const int error = errno;
  const int fd = in_lockstep() ? fileno(stream) : -1;
  errno = error;
  return close_and_tell(fd < 0 ? Closing::kNothing : closing(fd),
                        [&] { return REAL(fclose)(stream); });
}

HOOK(int, dup2, (int fd, int replaced)) {
  return close_and_tell(closing(replaced), [&] { return REAL(dup2)(fd, replaced); });
}

HOOK(int, dup3, (int fd, int replaced, int flags)) {
  return close_and_tell(closing(replaced), [&] { return REAL(dup3)(fd, replaced, flags); });
}

HOOK(int, close_range, (unsigned first, unsigned last, int flags)) {
  return close_and_tell(in_lockstep() ? Closing::kFakeFile : Closing::kNothing, [&] {
    return static_cast<int>(libc_result(sys(SYS_close_range, first, last, flags)));
  });
}

HOOK(void, closefrom, (int first)) {
  close_and_tell(in_lockstep() ? Closing::kFakeFile : Closing::kNothing, [&] {
    REAL(closefrom)(first);
    return 0;
  });
}

}  // namespace hblsim::preload
