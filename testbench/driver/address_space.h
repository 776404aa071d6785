#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "testbench/driver/host.h"

namespace hblsim::bench {

enum class Memory : std::uint8_t { kHost, kHugeHost, kDevice };

// One ASID's page tables.
class AddressSpace {
 public:
  AddressSpace(Host& host, const ChipFacts& chip, std::uint32_t asid);

  std::uint32_t asid() const { return asid_; }

  // Maps fresh zeroed memory, with an unmapped gap after it if it is the host's.
  std::uint64_t allocate(Memory kind, std::uint64_t bytes);

  // Whole pages. These only change the tables: the card may go on using what it has cached.
  void map(Memory kind, std::uint64_t address, std::uint64_t bus_address, std::uint64_t bytes,
           bool read_only = false);
  void unmap(std::uint64_t address);  // all that one map() or allocate() made
  void invalidate(std::uint64_t address, std::uint64_t bytes);

  std::uint64_t page_bytes(Memory kind) const { return layout(kind).page_bytes(leaf_hop(kind)); }
  // Writes one page-table entry as it is given, `hops_early` tables above the page's own.
  void set_leaf(Memory kind, std::uint64_t address, std::uint64_t entry, unsigned hops_early = 0);

  // Within one mapping; else they throw std::invalid_argument.
  void write(std::uint64_t address, std::span<const std::uint8_t> from);
  std::vector<std::uint8_t> read(std::uint64_t address, std::uint64_t bytes);

 private:
  struct Mapping {
    Memory kind;
    std::uint64_t bus_address;
    std::uint64_t bytes;
  };

  const formats::PageTableLayout& layout(Memory kind) const;
  unsigned leaf_hop(Memory kind) const;
  std::uint64_t new_table(Memory kind);
  std::uint64_t bus_address(std::uint64_t address, std::uint64_t bytes) const;

  Host& host_;
  const ChipFacts& chip_;
  std::uint32_t asid_;
  formats::regs::PageTableRoots roots_;
  std::map<std::uint64_t, Mapping> mappings_;
  std::uint64_t next_host_;
  std::uint64_t next_device_;
  std::uint64_t device_mapped_end_;
};

}  // namespace hblsim::bench
