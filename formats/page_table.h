// Page tables, as the driver writes them and the MMU walks them.
#pragma once

#include "formats/field.h"

namespace hblsim::formats {

namespace pte {
inline constexpr std::size_t kBytes = 8;
inline constexpr Field kPresent{0, 1};
inline constexpr Field kReadOnly{1, 1};
inline constexpr Field kLast{11, 1};    // set on every leaf, huge or not
inline constexpr Field kFrame{12, 52};  // bus address of the next table or the page, over 4096
}  // namespace pte

struct PageTableLayout {
  static constexpr unsigned kMaxHops = 6;

  unsigned hops;
  std::array<unsigned, kMaxHops> shifts;
  unsigned entries;  // per table
  // Gaudi2's 768 MiB HBM pages each take a 1 GiB slot. Zero where pages fill their slots.
  std::uint64_t packed_page_bytes = 0;

  constexpr std::uint64_t table_bytes() const { return std::uint64_t{entries} * pte::kBytes; }

  // The address that indexes the tables: with packed pages, each is moved to its own slot.
  constexpr std::uint64_t spread(std::uint64_t address) const {
    if (packed_page_bytes == 0) return address;
    constexpr std::uint64_t kLow48 = (std::uint64_t{1} << 48) - 1;
    const std::uint64_t low = address & kLow48;
    return (address - low) + (low / packed_page_bytes << shifts[hops - 1]) +
           low % packed_page_bytes;
  }

  // Which entry of the table at `hop` covers a spread address.
  constexpr unsigned index(std::uint64_t spread_address, unsigned hop) const {
    const std::uint64_t reach =
        hop == 0 ? entries : std::uint64_t{1} << (shifts[hop - 1] - shifts[hop]);
    return static_cast<unsigned>((spread_address >> shifts[hop]) &
                                 (std::min<std::uint64_t>(entries, reach) - 1));
  }

  // The bytes that a leaf at `hop` maps.
  constexpr std::uint64_t page_bytes(unsigned hop) const {
    return packed_page_bytes != 0 ? packed_page_bytes : std::uint64_t{1} << shifts[hop];
  }
};

inline constexpr PageTableLayout kHostTables4K{6, {57, 48, 39, 30, 21, 12}, 512};
inline constexpr PageTableLayout kHostTables64K{6, {56, 48, 40, 32, 24, 16}, 256};
inline constexpr PageTableLayout kGaudi2DeviceTables{4, {57, 48, 39, 30}, 512, 768 << 20};
inline constexpr PageTableLayout kGaudi3DeviceTables{3, {38, 28, 20}, 1024};

}  // namespace hblsim::formats
