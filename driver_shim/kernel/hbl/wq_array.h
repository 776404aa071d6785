// A port's send or receive work queues: one slot for each of its QP numbers.
#pragma once

#include "driver_shim/kernel/accel/address_space.h"
#include "formats/abi/hbl.h"

namespace hblsim::kernel {

// One QP's ring. In device memory, it has no bytes that the host could map.
struct WqRing {
  std::span<std::uint8_t> bytes;
  std::uint64_t file_offset = 0;
  Pages own_pages;  // only in a large array
  Cleanup entries;
};

class WqArray {
 public:
  // `pool` is the free part of the board's WQ pool. Refuses with ENOMEM.
  WqArray(Board& board, AddressSpace& space, RangeAllocator& pool,
          const formats::abi::hbl::WqArray& shape, std::uint64_t entry_bytes);

  std::uint64_t base() const { return addresses_.range.base; }
  std::uint64_t stride() const { return stride_; }
  std::uint64_t entry_bytes() const { return entry_bytes_; }

  WqRing make_ring(std::uint32_t place);

 private:
  Board& board_;
  AddressSpace& space_;
  bool on_device_;
  std::uint64_t entry_bytes_;
  std::uint64_t stride_;
  Pages pages_;
  Reservation addresses_;
  Cleanup entries_;
};

}  // namespace hblsim::kernel
