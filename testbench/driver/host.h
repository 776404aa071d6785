#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "formats/registers.h"
#include "sim/config/chip.h"
#include "sim/core/time.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim {
class Card;
}

namespace hblsim::bench {

// The least that a card needs around it: host memory, and a way to its registers.
class Host {
 public:
  Host(Card& card, const ChipFacts& chip);
  ~Host();

  // These throw std::invalid_argument if the card refuses the access.
  void write_registers(std::uint64_t address, std::span<const std::uint8_t> from, Time delay = {});
  void read_registers(std::uint64_t address, std::span<std::uint8_t> into);

  template <class T>
  void write(formats::regs::Block<T> block, const T& value, std::uint64_t window = 0,
             unsigned index = 0) {
    write_registers(window + block.at(index), formats::bytes_of(value));
  }
  template <class T>
  T read(std::uint64_t address) {
    T value{};
    read_registers(address, {reinterpret_cast<std::uint8_t*>(&value), sizeof(T)});
    return value;
  }

  // Host memory or HBM, by bus address.
  void poke(std::uint64_t bus_address, std::span<const std::uint8_t> from);
  void peek(std::uint64_t bus_address, std::span<std::uint8_t> into);

  // Fresh zeroed memory, by bus address.
  std::uint64_t take_ram(std::uint64_t bytes, std::uint64_t alignment = 4096);
  std::uint64_t take_hbm(std::uint64_t bytes, std::uint64_t alignment = 4096);

  // Calls `changed` after each DMA write that starts at `bus_address`.
  void watch(std::uint64_t bus_address, std::function<void()> changed);
  std::function<void(unsigned vector)> on_interrupt;
  // If set, it takes the place of host memory.
  std::function<void(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data)> on_dma;

  // The host's page size, which is 4 KiB until this is called. Call it before mapping anything.
  void use_64k_pages();
  const formats::PageTableLayout& tables() const { return *tables_; }

 private:
  class Sockets;

  const ChipFacts& chip_;
  std::unique_ptr<Sockets> sockets_;
  const formats::PageTableLayout* tables_ = &formats::kHostTables4K;
  std::uint64_t ram_taken_ = 1 << 20;
  std::uint64_t hbm_taken_ = 0;
};

}  // namespace hblsim::bench
