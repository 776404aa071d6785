// What one open of a compute node owns: an address space, and the memory mapped into it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "driver_shim/kernel/accel/address_space.h"
#include "driver_shim/kernel/base/call.h"
#include "driver_shim/kernel/base/id_pool.h"

namespace hblsim::kernel {

class ComputeContext {
 public:
  explicit ComputeContext(Board& board);
  ~ComputeContext();

  AddressSpace& space() { return space_; }

  // The operations of the MEMORY ioctl.
  std::uint32_t allocate(Call& call, std::uint64_t bytes, std::uint64_t page_bytes,
                         std::uint32_t flags);
  void free(std::uint32_t handle);
  std::uint64_t map_host(Call& call, AddressRange memory, std::uint64_t hint, std::uint32_t flags);
  std::uint64_t map_device(Call& call, std::uint32_t handle, std::uint64_t hint,
                           std::uint32_t flags);
  // `before` is told the range, if it can be unmapped.
  void unmap(std::uint64_t address, const std::function<void(AddressRange)>& before);
  // The mapping stays until end_export().
  void begin_export(std::uint64_t address, std::uint64_t offset, std::uint64_t bytes);
  void end_export(std::uint64_t address) { --mappings_.at(address).exports; }
  std::uint64_t allocate_timestamps(std::uint32_t count);  // returns an mmap offset

  const Pages* timestamps_at(std::uint64_t mmap_offset) const;
  std::uint64_t allocated_hbm_bytes() const { return user_hbm_.bytes - hbm_.free_bytes(); }
  std::vector<formats::abi::accel::UserMapping> user_mappings() const;
  std::vector<Leak> list() const;

 private:
  struct Allocation {
    std::uint64_t bytes = 0;
    std::uint64_t page_bytes = 0;
    std::vector<AddressRange> runs;
    unsigned mappings = 0;
    Origin origin;
  };
  struct UserMapping {
    Pin pin;
    Reservation addresses;
    std::vector<Cleanup> entries;
    std::uint32_t handle = 0;  // of the allocation; 0 for host memory
    unsigned exports = 0;
    Origin origin;
  };

  Allocation& allocation(std::uint32_t handle);
  void give_back(const Allocation& allocation);

  Board& board_;
  AddressSpace space_;
  Reservation command_buffers_;
  Pages scratch_;
  Reservation scratch_addresses_;
  Cleanup scratch_entries_;

  AddressRange user_hbm_;
  RangeAllocator hbm_;
  IdPool handles_{1};
  std::map<std::uint32_t, Allocation> allocations_;
  std::map<std::uint64_t, UserMapping> mappings_;  // by the address that MAP returned
  std::uint64_t pinned_bytes_ = 0;
  std::map<std::uint64_t, Pages> timestamps_;
};

}  // namespace hblsim::kernel
