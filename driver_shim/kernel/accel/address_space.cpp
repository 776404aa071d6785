#include "driver_shim/kernel/accel/address_space.h"

#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel {

namespace regs = formats::regs;

AddressSpace::AddressSpace(Board& board, unsigned asid)
    : board_(board),
      asid_(asid),
      host_(board.machine.facts.host_range,
            {board.machine.facts.host_reserved_from,
             board.machine.facts.host_range.end() - board.machine.facts.host_reserved_from}),
      device_(board.machine.chip.device_virtual, board.machine.facts.device_reserved),
      host_tables_(board,
                   board.machine.params.host_page_bytes == 4096 ? formats::kHostTables4K
                                                                : formats::kHostTables64K,
                   PageTables::Place::kHost),
      device_tables_(board, board.machine.chip.device_tables, PageTables::Place::kHbm) {
  board_.link.card().write(regs::kPageTableRoots, {host_tables_.root(), device_tables_.root()},
                           asid_);
}

AddressSpace::~AddressSpace() {
  board_.link.card().write(regs::kPageTableRoots, {}, asid_);
  board_.link.card().write(regs::kInvalidate, {asid_, 0, ~std::uint64_t{0}});
}

Reservation AddressSpace::reserve(RangeAllocator& from, RangeAllocator::Request request) {
  const auto address = from.take(request);
  if (!address) {
    refuse(ENOMEM, "no {} bytes of device address space are free; ask for less, or unmap some",
           request.bytes);
  }
  const AddressRange range{*address, request.bytes};
  return {range, Cleanup([&from, range] { from.give_back(range); })};
}

Cleanup AddressSpace::map(AddressRange range, std::uint64_t bus_address, PageTables::Size size) {
  PageTables& tables =
      board_.machine.chip.device_virtual.contains(range.base) ? device_tables_ : host_tables_;
  tables.map(range, bus_address, size);
  board_.link.card().write(regs::kInvalidate, {asid_, range.base, 0});
  return Cleanup([this, &tables, range, size] {
    tables.unmap(range, size);
    board_.link.card().write(regs::kInvalidate, {asid_, range.base, range.bytes});
  });
}

}  // namespace hblsim::kernel
