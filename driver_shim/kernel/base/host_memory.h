// Host memory as the cards see it, by bus address: what the drivers allocate, and what they pin.
#pragma once

#include <span>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/base/pinned_memory.h"
#include "driver_shim/kernel/base/range_allocator.h"
#include "driver_shim/kernel/params.h"
#include "driver_shim/kernel/syscalls.h"

namespace hblsim::kernel {

// Zeroed pages of the drivers' own, which programs can map.
struct Pages {
  std::span<std::uint8_t> bytes;
  std::uint64_t file_offset = 0;
  std::uint64_t bus_address = 0;
  Cleanup free;
};

class HostMemory {
 public:
  // Changes are announced through `system`'s callbacks.
  HostMemory(const Params& params, Log& log, System& system);
  ~HostMemory();
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;

  int fd() const { return fd_; }

  // Rounds up to whole pages, one at least. Refuses with ENOMEM.
  Pages allocate(std::uint64_t bytes);

  // A card's DMA. False if nothing is there.
  bool transfer(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data);
  PinnedMemory& pinned() { return pinned_; }

 private:
  void zero(AddressRange range) const;

  const Params& params_;
  System& system_;
  int fd_;
  std::uint8_t* arena_;
  // Freed pages are reused only when no others are left, so a stale mapping of them is harmless.
  RangeAllocator unused_;
  RangeAllocator freed_{{}};
  std::uint64_t allocated_bytes_ = 0;
  PinnedMemory pinned_;
};

}  // namespace hblsim::kernel
