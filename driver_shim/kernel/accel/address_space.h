// The device virtual addresses of one ASID, and the page tables behind them.
#pragma once

#include "driver_shim/kernel/accel/page_tables.h"

namespace hblsim::kernel {

// Addresses that nobody else will be given.
struct Reservation {
  AddressRange range{};
  Cleanup release;
};

class AddressSpace {
 public:
  AddressSpace(Board& board, unsigned asid);
  ~AddressSpace();

  unsigned asid() const { return asid_; }

  // These refuse with ENOMEM.
  Reservation reserve_host(RangeAllocator::Request request) { return reserve(host_, request); }
  Reservation reserve_device(RangeAllocator::Request request) { return reserve(device_, request); }
  // The card sees the change, and later its undoing, at once.
  Cleanup map(AddressRange range, std::uint64_t bus_address,
              PageTables::Size size = PageTables::Size::kSmall);

 private:
  static Reservation reserve(RangeAllocator& from, RangeAllocator::Request request);

  Board& board_;
  unsigned asid_;
  RangeAllocator host_;
  RangeAllocator device_;
  PageTables host_tables_;
  PageTables device_tables_;
};

}  // namespace hblsim::kernel
