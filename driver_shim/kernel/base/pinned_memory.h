// Programs' pages that the drivers have pinned, by bus address.
//
// The simulator cannot pin another process's pages, and reaches them by address. So it is told of
// each system call that changes what an address means, and keeps the pages that would be lost.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver_shim/kernel/base/cleanup.h"
#include "driver_shim/kernel/base/pinned_dma.h"
#include "driver_shim/kernel/base/resource_tracker.h"
#include "driver_shim/kernel/params.h"

namespace hblsim::kernel {

class Call;

// A range of a program's pages, contiguous on the bus.
struct Pin {
  std::uint64_t bus_address = 0;
  Cleanup memlock_charge;
  Cleanup unpin;
};

class PinnedMemory {
 public:
  // Writes are announced through `system`'s callback.
  PinnedMemory(const Params& params, Log& log, System& system);
  ~PinnedMemory();

  // Pins whole pages of the caller's, or refuses. `name` is for messages, such as "hbl_0 MR 0x100".
  Pin pin(Call& call, const Origin& origin, AddressRange pages, std::string name);

  // A card's DMA. False if it does not lie within one pin.
  bool transfer(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data);
  PinnedDma& dma() { return dma_; }

  // As in System. `origin` is the call's.
  void before_remap(Process& process, const Remap& remap);
  void after_remap(Process& process, const Remap& remap, const Origin& origin);

 private:
  struct Registration;
  struct Extent;

  Cleanup charge_memlock(Call& call, std::uint64_t bytes);
  void unpin(AddressRange on_bus);
  bool transfer(Extent& extent, bool write, std::uint64_t offset, std::span<std::uint8_t> data);
  // The extents that the process has mapped in `range`, split so that none crosses its ends.
  std::vector<Extent*> isolate(const Process& process, AddressRange range);
  void split(Extent& extent, std::uint64_t address);

  const Params& params_;
  Log& log_;
  System& system_;
  std::map<std::uint64_t, std::unique_ptr<Extent>> extents_;  // by bus address
  std::map<const Process*, std::uint64_t> pinned_bytes_;
  PinnedDma dma_;
  std::uint64_t next_bus_address_;  // never reused, so that a stale DMA finds nothing
};

}  // namespace hblsim::kernel
