#include "driver_shim/kernel/base/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel {
namespace {

// It lies below every chip's HBM and SRAM.
constexpr AddressRange kArena{std::uint64_t{1} << 40, std::uint64_t{1} << 38};

}  // namespace

HostMemory::HostMemory(const Params& params, Log& log, System& system)
    : params_(params),
      system_(system),
      fd_(memfd_create("hblsim-driver-memory", MFD_CLOEXEC)),
      unused_({0, kArena.bytes}),
      pinned_(params, log, system) {
  void* arena = MAP_FAILED;
  if (fd_ >= 0 && ftruncate(fd_, kArena.bytes) == 0) {
    arena = mmap(nullptr, kArena.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd_, 0);
  }
  if (arena == MAP_FAILED) {
    const int error = errno;
    close(fd_);
    throw std::system_error(error, std::generic_category(),
                            "cannot reserve 256 GiB of address space for the drivers' memory; "
                            "raise `ulimit -v`");
  }
  // A core dump would otherwise touch every page.
  madvise(arena, kArena.bytes, MADV_DONTDUMP);
  arena_ = static_cast<std::uint8_t*>(arena);
}

HostMemory::~HostMemory() {
  munmap(arena_, kArena.bytes);
  close(fd_);
}

Pages HostMemory::allocate(std::uint64_t bytes) {
  bytes = round_up(std::max<std::uint64_t>(bytes, 1), params_.host_page_bytes);
  std::optional<std::uint64_t> offset;
  if (bytes <= params_.memory_limit_bytes - allocated_bytes_) {
    offset = unused_.take_lowest(bytes);
    if (!offset) {
      offset = freed_.take_lowest(bytes);
      if (offset) zero({*offset, bytes});
    }
  }
  if (!offset) {
    refuse(ENOMEM, "the drivers hold {} bytes, and {} more would pass driver.memory_limit_bytes",
           allocated_bytes_, bytes);
  }
  const AddressRange range{*offset, bytes};
  allocated_bytes_ += bytes;
  return {
      {arena_ + range.base, bytes}, range.base, kArena.base + range.base, Cleanup([this, range] {
        zero(range);
        freed_.give_back(range);
        allocated_bytes_ -= range.bytes;
      })};
}

void HostMemory::zero(AddressRange range) const {
  if (fallocate(fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(range.base),
                static_cast<off_t>(range.bytes)) != 0) {
    std::memset(arena_ + range.base, 0, range.bytes);
  }
}

bool HostMemory::transfer(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data) {
  if (kArena.contains(bus_address) && data.size() <= kArena.end() - bus_address) {
    const std::uint64_t offset = bus_address - kArena.base;
    if (!write) {
      std::memcpy(data.data(), arena_ + offset, data.size());
      return true;
    }
    std::memcpy(arena_ + offset, data.data(), data.size());
    if (system_.on_memory_written) system_.on_memory_written(offset, data.size());
    return true;
  }
  return pinned_.transfer(write, bus_address, data);
}

}  // namespace hblsim::kernel
