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
