// Host memory as the cards see it, by bus address: what the drivers allocate, and what they pin.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/base/pinned_dma.h"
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

// A range of a program's pages, side by side on the bus.
struct Pin {
  std::uint64_t bus_address = 0;
  Cleanup unpin;
};

class HostMemory {
 public:
  // Changes are announced through `system`'s callbacks.
  HostMemory(const Params& params, System& system);
  ~HostMemory();
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;

  int fd() const { return fd_; }

  // Rounds up to whole pages, one at least. Refuses with ENOMEM.
  Pages allocate(std::uint64_t bytes);
  // `on_gone` is told the address of any DMA that finds the program no longer has it.
  Pin pin(Process& owner, AddressRange pages, std::function<void(std::uint64_t)> on_gone);

  // A card's DMA. False if nothing is there.
  bool transfer(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data);
  PinnedDma& pinned_dma() { return pinned_dma_; }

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
  std::map<std::uint64_t, PinnedPages> pins_;
  PinnedDma pinned_dma_;
  std::uint64_t next_pin_;  // never reused, so that a stale DMA finds nothing
};

}  // namespace hblsim::kernel
