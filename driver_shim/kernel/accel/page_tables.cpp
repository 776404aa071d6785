#include "driver_shim/kernel/accel/page_tables.h"

#include <cstring>
#include <map>
#include <vector>

#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel {
namespace {

namespace pte = formats::pte;
namespace regs = formats::regs;

std::uint64_t entry_for(std::uint64_t bus_address, bool last) {
  return place(pte::kPresent, 1) | place(pte::kLast, last ? 1 : 0) |
         place(pte::kFrame, bus_address >> pte::kFrame.lsb);
}

}  // namespace

struct PageTables::Table {
  Pages memory;  // in HBM, only its bus address and its clean-up
  std::map<unsigned, std::unique_ptr<Table>> children;
  std::uint64_t leaves = 0;
};

PageTables::PageTables(Board& board, const formats::PageTableLayout& layout, Place place)
    : board_(board),
      layout_(layout),
      place_(place),
      hbm_pool_(board.page_table_pool()),
      root_(make_table()) {}

PageTables::~PageTables() = default;

std::uint64_t PageTables::root() const { return root_->memory.bus_address; }

std::unique_ptr<PageTables::Table> PageTables::make_table() {
  const std::uint64_t bytes = layout_.table_bytes();
  auto table = std::make_unique<Table>();
  if (place_ == Place::kHost) {
    table->memory = board_.machine.memory.allocate(bytes);
    return table;
  }
  const auto address = hbm_pool_.take_lowest(bytes);
  if (!address) refuse(ENOMEM, "the device's page tables are full; unmap some device memory");
  table->memory.bus_address = *address;
  table->memory.free = Cleanup([this, range = AddressRange{*address, bytes}] {
    board_.link.card().write(regs::kScrub, {range.base, range.bytes});
    hbm_pool_.give_back(range);
  });
  return table;
}

void PageTables::write(const Table& table, unsigned index, std::span<const std::uint64_t> entries) {
  const std::span bytes{reinterpret_cast<const std::uint8_t*>(entries.data()),
                        entries.size_bytes()};
  const std::uint64_t offset = index * pte::kBytes;
  if (place_ == Place::kHost) {
    std::memcpy(&table.memory.bytes[offset], bytes.data(), bytes.size());
  } else {
    const std::uint64_t in_hbm = table.memory.bus_address - board_.machine.chip.hbm.base;
    board_.link.store(regs::kHbmWindow + in_hbm + offset, bytes);
  }
}

std::uint64_t PageTables::pages_in_table(AddressRange range, unsigned last_hop) const {
  const std::uint64_t reach = std::uint64_t{1}
                              << (layout_.shifts[last_hop - 1] - layout_.shifts[last_hop]);
  return std::min(range.bytes / layout_.page_bytes(last_hop),
                  reach - layout_.index(layout_.spread(range.base), last_hop));
}

void PageTables::map(AddressRange range, std::uint64_t bus_address, Size size) {
  const unsigned last_hop = leaf_hop(size);
  const std::uint64_t page_bytes = layout_.page_bytes(last_hop);
  std::uint64_t done = 0;
  Cleanup undo([&] {
    clear(*root_, 0, last_hop, layout_.spread(range.base + done), 0);
    unmap({range.base, done}, size);
  });
  std::vector<std::uint64_t> entries;
  while (done < range.bytes) {
    const std::uint64_t spread = layout_.spread(range.base + done);
    Table* table = root_.get();
    for (unsigned hop = 0; hop < last_hop; ++hop) {
      const unsigned index = layout_.index(spread, hop);
      if (!table->children.contains(index)) {
        auto child = make_table();
        write(*table, index, std::array{entry_for(child->memory.bus_address, false)});
        table->children.emplace(index, std::move(child));
      }
      table = table->children.at(index).get();
    }
    entries.resize(pages_in_table({range.base + done, range.bytes - done}, last_hop));
    for (std::uint64_t& entry : entries) {
      entry = entry_for(bus_address + done, true);
      done += page_bytes;
    }
    write(*table, layout_.index(spread, last_hop), entries);
    table->leaves += entries.size();
  }
  undo.cancel();
}

void PageTables::unmap(AddressRange range, Size size) {
  const unsigned last_hop = leaf_hop(size);
  const std::uint64_t page_bytes = layout_.page_bytes(last_hop);
  while (range.bytes != 0) {
    const std::uint64_t pages = pages_in_table(range, last_hop);
    clear(*root_, 0, last_hop, layout_.spread(range.base), pages);
    range = {range.base + pages * page_bytes, range.bytes - pages * page_bytes};
  }
}

void PageTables::clear(Table& table, unsigned hop, unsigned last_hop, std::uint64_t spread_address,
                       std::uint64_t pages) {
  const unsigned index = layout_.index(spread_address, hop);
  if (hop == last_hop) {
    if (pages != 0) write(table, index, std::vector<std::uint64_t>(pages));
    table.leaves -= pages;
    return;
  }
  const auto child = table.children.find(index);
  if (child == table.children.end()) return;
  clear(*child->second, hop + 1, last_hop, spread_address, pages);
  if (child->second->leaves == 0 && child->second->children.empty()) {
    write(table, index, std::array{std::uint64_t{0}});
    table.children.erase(child);
  }
}

}  // namespace hblsim::kernel
