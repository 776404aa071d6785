#include "testbench/driver/host.h"

#include <fmt/core.h>

#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "sim/card_adapter.h"

namespace hblsim::bench {
namespace {

std::uint64_t take(std::uint64_t& taken, std::uint64_t bytes, std::uint64_t alignment) {
  const std::uint64_t start = (taken + alignment - 1) / alignment * alignment;
  taken = start + bytes;
  return start;
}

std::invalid_argument refused(std::uint64_t address, std::size_t bytes) {
  return std::invalid_argument(
      fmt::format("the card refuses an access of {} bytes at {:#x}", bytes, address));
}

}  // namespace

class Host::Sockets {
 public:
  Sockets(Host& host, Card& card)
      : adapter(
            card,
            [this, &host](bool write, std::uint64_t bus_address, std::span<std::uint8_t> data) {
              host.on_dma ? host.on_dma(write, bus_address, data)
                          : access_ram(write, bus_address, data);
              return true;
            },
            [&host](unsigned vector) {
              if (host.on_interrupt) host.on_interrupt(vector);
            }) {}

  CardAdapter adapter;
  SparseMemory ram;
  std::unordered_map<std::uint64_t, std::function<void()>> watches;

 private:
  void access_ram(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data) {
    if (!write) return ram.read(bus_address, data);
    ram.write(bus_address, data);
    if (const auto found = watches.find(bus_address); found != watches.end()) found->second();
  }
};

Host::Host(Card& card, const ChipFacts& chip)
    : chip_(chip), sockets_(std::make_unique<Sockets>(*this, card)) {}

Host::~Host() = default;

void Host::write_registers(std::uint64_t address, std::span<const std::uint8_t> from, Time delay) {
  if (!sockets_->adapter.write(address, from, delay)) throw refused(address, from.size());
}

void Host::read_registers(std::uint64_t address, std::span<std::uint8_t> into) {
  if (!sockets_->adapter.read(address, into)) throw refused(address, into.size());
}

void Host::poke(std::uint64_t bus_address, std::span<const std::uint8_t> from) {
  if (!chip_.hbm.contains(bus_address)) return sockets_->ram.write(bus_address, from);
  write_registers(formats::regs::kHbmWindow + bus_address - chip_.hbm.base, from);
}

void Host::peek(std::uint64_t bus_address, std::span<std::uint8_t> into) {
  if (!chip_.hbm.contains(bus_address)) return sockets_->ram.read(bus_address, into);
  read_registers(formats::regs::kHbmWindow + bus_address - chip_.hbm.base, into);
}

std::uint64_t Host::take_ram(std::uint64_t bytes, std::uint64_t alignment) {
  return take(ram_taken_, bytes, alignment);
}

std::uint64_t Host::take_hbm(std::uint64_t bytes, std::uint64_t alignment) {
  const std::uint64_t offset = take(hbm_taken_, bytes, alignment);
  if (hbm_taken_ > chip_.hbm.bytes) throw std::invalid_argument("the card's HBM is used up");
  return chip_.hbm.base + offset;
}

void Host::use_64k_pages() {
  tables_ = &formats::kHostTables64K;
  write(formats::regs::kMmuSetup, {tables_->page_bytes(tables_->hops - 1)});
}

void Host::watch(std::uint64_t bus_address, std::function<void()> changed) {
  sockets_->watches[bus_address] = std::move(changed);
}

}  // namespace hblsim::bench
