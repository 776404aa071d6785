// One ASID's host or device page tables, kept where the card's MMU will walk them.
#pragma once

#include <memory>

#include "driver_shim/kernel/base/board.h"
#include "formats/page_table.h"

namespace hblsim::kernel {

class PageTables {
 public:
  enum class Place : std::uint8_t { kHost, kHbm };
  // A huge page's entry is one hop early.
  enum class Size : std::uint8_t { kSmall, kHuge };

  PageTables(Board& board, const formats::PageTableLayout& layout, Place place);
  ~PageTables();

  std::uint64_t root() const;

  // The range is whole pages, and free. If tables run out, it refuses and maps nothing.
  void map(AddressRange range, std::uint64_t bus_address, Size size = Size::kSmall);
  // Frees the tables that become empty. The caller invalidates the MMU.
  void unmap(AddressRange range, Size size = Size::kSmall);

 private:
  struct Table;

  std::unique_ptr<Table> make_table();
  void write(const Table& table, unsigned index, std::span<const std::uint64_t> entries);
  unsigned leaf_hop(Size size) const { return layout_.hops - (size == Size::kHuge ? 2 : 1); }
  // The part of the range, from its start, that one table at `last_hop` covers.
  std::uint64_t pages_in_table(AddressRange range, unsigned last_hop) const;
  void clear(Table& table, unsigned hop, unsigned last_hop, std::uint64_t spread_address,
             std::uint64_t pages);

  Board& board_;
  formats::PageTableLayout layout_;
  Place place_;
  RangeAllocator hbm_pool_;
  std::unique_ptr<Table> root_;
};

}  // namespace hblsim::kernel
