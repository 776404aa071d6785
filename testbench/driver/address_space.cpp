#include "testbench/driver/address_space.h"

#include <fmt/core.h>

#include <stdexcept>

namespace hblsim::bench {
namespace {

namespace pte = formats::pte;
using formats::place;

constexpr std::uint64_t kHostBase = 0xFFF0'0001'0020'0000;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace

AddressSpace::AddressSpace(Host& host, const ChipFacts& chip, std::uint32_t asid)
    : host_(host),
      chip_(chip),
      asid_(asid),
      roots_{new_table(Memory::kHost), new_table(Memory::kDevice)},
      next_host_(kHostBase),
      next_device_(chip.device_virtual.base),
      device_mapped_end_(next_device_) {
  host.write(formats::regs::kPageTableRoots, roots_, 0, asid);
}

const formats::PageTableLayout& AddressSpace::layout(Memory kind) const {
  return kind == Memory::kDevice ? chip_.device_tables : host_.tables();
}

unsigned AddressSpace::leaf_hop(Memory kind) const {
  return layout(kind).hops - (kind == Memory::kHugeHost ? 2 : 1);
}

std::uint64_t AddressSpace::new_table(Memory kind) {
  const std::uint64_t bytes = layout(kind).table_bytes();
  return kind == Memory::kDevice ? host_.take_hbm(bytes) : host_.take_ram(bytes);
}

std::uint64_t AddressSpace::allocate(Memory kind, std::uint64_t bytes) {
  const std::uint64_t page = page_bytes(kind);
  const std::uint64_t whole = round_up(std::max<std::uint64_t>(bytes, 1), page);
  std::uint64_t address = 0;
  if (kind != Memory::kDevice) {
    address = round_up(next_host_, page);
    next_host_ = address + whole + page;
    map(kind, address, host_.take_ram(whole, page), whole);
  } else {
    // Device pages are so large that buffers share them.
    if (next_device_ + bytes > device_mapped_end_) {
      next_device_ = device_mapped_end_;
      map(kind, next_device_, host_.take_hbm(whole), whole);
      device_mapped_end_ += whole;
    }
    address = next_device_;
    next_device_ += round_up(bytes, 4096);
  }
  invalidate(0, 0);
  return address;
}

void AddressSpace::map(Memory kind, std::uint64_t address, std::uint64_t bus_address,
                       std::uint64_t bytes, bool read_only) {
  const std::uint64_t flags =
      place(pte::kPresent, 1) | place(pte::kLast, 1) | place(pte::kReadOnly, read_only ? 1 : 0);
  for (std::uint64_t offset = 0; offset < bytes; offset += page_bytes(kind)) {
    set_leaf(kind, address + offset, (bus_address + offset) | flags);
  }
  mappings_[address] = {kind, bus_address, bytes};
}

void AddressSpace::unmap(std::uint64_t address) {
  const Mapping mapping = mappings_.at(address);
  for (std::uint64_t offset = 0; offset < mapping.bytes; offset += page_bytes(mapping.kind)) {
    set_leaf(mapping.kind, address + offset, 0);
  }
  mappings_.erase(address);
}

void AddressSpace::invalidate(std::uint64_t address, std::uint64_t bytes) {
  host_.write(formats::regs::kInvalidate, {asid_, address, bytes});
}

void AddressSpace::set_leaf(Memory kind, std::uint64_t address, std::uint64_t entry,
                            unsigned hops_early) {
  const unsigned last_hop = leaf_hop(kind) - hops_early;
  const formats::PageTableLayout& tables = layout(kind);
  const std::uint64_t spread = tables.spread(address);
  std::uint64_t table = kind == Memory::kDevice ? roots_.device : roots_.host;
  for (unsigned hop = 0; hop < last_hop; ++hop) {
    const std::uint64_t slot = table + tables.index(spread, hop) * pte::kBytes;
    formats::Bytes<pte::kBytes> found{};
    host_.peek(slot, found);
    table = place(pte::kFrame, formats::get(found, pte::kFrame));
    if (formats::get<bool>(found, pte::kPresent)) continue;
    table = new_table(kind);
    host_.poke(slot, formats::bytes_of(table | place(pte::kPresent, 1)));
  }
  host_.poke(table + tables.index(spread, last_hop) * pte::kBytes, formats::bytes_of(entry));
}

std::uint64_t AddressSpace::bus_address(std::uint64_t address, std::uint64_t bytes) const {
  auto found = mappings_.upper_bound(address);
  if (found == mappings_.begin() || address - (--found)->first + bytes > found->second.bytes) {
    throw std::invalid_argument(
        fmt::format("{} bytes at {:#x} are not within one mapping", bytes, address));
  }
  return found->second.bus_address + (address - found->first);
}

void AddressSpace::write(std::uint64_t address, std::span<const std::uint8_t> from) {
  host_.poke(bus_address(address, from.size()), from);
}

std::vector<std::uint8_t> AddressSpace::read(std::uint64_t address, std::uint64_t bytes) {
  std::vector<std::uint8_t> data(bytes);
  host_.peek(bus_address(address, bytes), data);
  return data;
}

}  // namespace hblsim::bench
