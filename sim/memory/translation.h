// The seam into an MMU.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <variant>

#include "formats/page_table.h"
#include "formats/registers.h"
#include "sim/config/chip.h"
#include "sim/core/time.h"

namespace hblsim {

struct Translation {
  std::uint64_t bus_address = 0;
  std::uint64_t bytes = 0;  // to the end of the page; 0 for a fault
};

struct TranslateRequest {
  std::uint32_t asid;
  std::uint64_t address;
  bool write;
  std::function<void(Translation, Time)> done;
};

// An invalidation keeps its place in the queue, so every later translation sees it.
using MmuRequest = std::variant<TranslateRequest, formats::regs::Invalidate>;

// What one entry of a page table says to a walk.
struct WalkStep {
  enum class Kind : std::uint8_t { kFault, kTable, kPage };
  Kind kind;
  std::uint64_t target;  // the bus address of the table or the page
  bool read_only;
};

// A leaf sits at the last hop, or for a huge page at the one before. Packed pages have one size.
constexpr WalkStep walk_step(const formats::PageTableLayout& layout, unsigned hop,
                             std::uint64_t entry) {
  using namespace formats;
  const unsigned hops_left = layout.hops - 1 - hop;
  const bool leaf = get(entry, pte::kLast) != 0;
  const bool in_place = leaf ? hops_left <= (layout.packed_page_bytes == 0 ? 1 : 0) : hops_left > 0;
  if (get(entry, pte::kPresent) == 0 || !in_place) return {WalkStep::Kind::kFault};
  return {leaf ? WalkStep::Kind::kPage : WalkStep::Kind::kTable,
          place(pte::kFrame, get(entry, pte::kFrame)), get(entry, pte::kReadOnly) != 0};
}

// The registers that all of a card's MMUs share.
struct AddressSpaces {
  const ChipFacts* chip;
  const formats::PageTableLayout* host_tables = &formats::kHostTables4K;
  std::unordered_map<std::uint32_t, formats::regs::PageTableRoots> roots;

  bool on_device(std::uint64_t address) const { return chip->device_virtual.contains(address); }
  const formats::PageTableLayout& layout(std::uint64_t address) const {
    return on_device(address) ? chip->device_tables : *host_tables;
  }
  // The bus address of the first table; 0 if there is none.
  std::uint64_t root(std::uint32_t asid, std::uint64_t address) const {
    const auto found = roots.find(asid);
    if (found == roots.end()) return 0;
    return on_device(address) ? found->second.device : found->second.host;
  }
};

}  // namespace hblsim
