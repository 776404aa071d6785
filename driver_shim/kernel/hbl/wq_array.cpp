#include "driver_shim/kernel/hbl/wq_array.h"

#include "driver_shim/kernel/base/refusal.h"
#include "formats/wqe.h"

namespace hblsim::kernel {

WqArray::WqArray(Board& board, AddressSpace& space, RangeAllocator& pool,
                 const formats::abi::hbl::WqArray& shape, std::uint64_t entry_bytes)
    : board_(board),
      space_(space),
      on_device_(shape.mem_id == formats::abi::hbl::MemoryId::kDevice),
      entry_bytes_(entry_bytes) {
  Machine& machine = board.machine;
  const std::uint64_t page = machine.params.host_page_bytes;
  // A slot that programs map is whole pages, even of the smallest entries.
  stride_ = entry_bytes *
            round_up(shape.max_num_of_wqes_in_wq, on_device_ ? 1 : page / formats::rwqe::kBytes);
  const std::uint64_t bytes = machine.whole_pages(stride_ * shape.max_num_of_wqs);

  if (on_device_) {
    const auto address = pool.take_lowest(bytes);
    if (!address) {
      refuse(ENOMEM,
             "{} WQs of {} entries need {} bytes of HBM, and driver.device_wq_pool_bytes has {} "
             "left",
             shape.max_num_of_wqs, shape.max_num_of_wqes_in_wq, bytes, pool.free_bytes());
    }
    // Nothing else is placed in the huge-page range, so the pool keeps its own layout there.
    addresses_ = {{machine.facts.huge_range_base + (*address - board.wq_pool().base), bytes},
                  Cleanup([&board, &pool, range = AddressRange{*address, bytes}] {
                    board.link.card().write(formats::regs::kScrub, {range.base, range.bytes});
                    pool.give_back(range);
                  })};
    entries_ = space.map(addresses_.range, *address);
    return;
  }

  addresses_ = space.reserve_host({bytes, page});
  constexpr std::uint64_t kLargestBlock = 4 << 20;
  if (bytes <= kLargestBlock) {
    pages_ = machine.memory.allocate(bytes);
    entries_ = space.map(addresses_.range, pages_.bus_address);
  }
}

WqRing WqArray::make_ring(std::uint32_t place) {
  if (on_device_) return {};
  const std::uint64_t offset = place * stride_;
  if (!pages_.bytes.empty()) {
    return {pages_.bytes.subspan(offset, stride_), pages_.file_offset + offset};
  }
  Pages pages = board_.machine.memory.allocate(stride_);
  Cleanup entries = space_.map({base() + offset, stride_}, pages.bus_address);
  return {pages.bytes, pages.file_offset, std::move(pages), std::move(entries)};
}

}  // namespace hblsim::kernel
