#pragma once

#include <cstdint>

#include "formats/page_table.h"
#include "formats/registers.h"
#include "sim/core/cache.h"
#include "sim/memory/translation.h"

namespace hblsim {

// Recent translations, tagged by ASID. Small and huge pages share its sets.
class Tlb {
 public:
  struct Page {
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint64_t bus_address;
    bool read_only;

    Translation translate(std::uint64_t inside, bool write) const {
      if (read_only && write) return {};
      return {bus_address + (inside - address), bytes - (inside - address)};
    }
    bool overlaps(const formats::regs::Invalidate& range) const {
      return address - range.address < range.bytes || range.address - address < bytes;
    }
  };

  Tlb(std::uint32_t entries, std::uint32_t ways) : pages_(entries, ways) {}

  const Page* find(std::uint32_t asid, const formats::PageTableLayout& layout,
                   std::uint64_t spread_address) {
    // A leaf sits at the last hop, or for a huge page at the one before.
    for (const unsigned hop : {layout.hops - 1, layout.hops - 2}) {
      if (const Page* page = pages_.find(key(asid, layout, spread_address, hop))) return page;
    }
    return nullptr;
  }

  const Page& insert(std::uint32_t asid, const formats::PageTableLayout& layout,
                     std::uint64_t spread_address, unsigned hop, const Page& page) {
    return pages_.insert(key(asid, layout, spread_address, hop), page);
  }

  void invalidate(const formats::regs::Invalidate& range) {
    if (range.bytes == 0) return;
    pages_.erase_if([&](const Cache<Page>::Line& line) {
      return line.key.space >> kShiftBits == range.asid && line.value.overlaps(range);
    });
  }

  // With their ASIDs.
  std::vector<std::pair<std::uint32_t, Page>> pages() const {
    std::vector<std::pair<std::uint32_t, Page>> all;
    for (const Cache<Page>::Line& line : pages_.lines())
      all.emplace_back(line.key.space >> kShiftBits, line.value);
    return all;
  }

 private:
  static constexpr unsigned kShiftBits = 6;

  static Cache<Page>::Key key(std::uint32_t asid, const formats::PageTableLayout& layout,
                              std::uint64_t spread_address, unsigned hop) {
    return {spread_address >> layout.shifts[hop], asid << kShiftBits | layout.shifts[hop]};
  }

  Cache<Page> pages_;
};

}  // namespace hblsim
