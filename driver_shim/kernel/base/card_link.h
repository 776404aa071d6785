// A card's PCIe slot: the drivers' only way to the card, and the card's only way to the host.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "driver_shim/kernel/base/host_memory.h"
#include "formats/registers.h"
#include "sim/card_adapter.h"

namespace hblsim::kernel {

template <class T>
std::span<const std::uint8_t> bytes_of(const T& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}
template <class T>
std::span<std::uint8_t> writable_bytes_of(T& value) {
  return {reinterpret_cast<std::uint8_t*>(&value), sizeof value};
}

class CardLink {
 public:
  // The registers of the card, or of one of its ports.
  class Window {
   public:
    Window(CardLink& link, std::uint64_t base) : link_(&link), base_(base) {}

    template <class T>
    void write(formats::regs::Block<T> block, const T& value, unsigned index = 0) const {
      link_->store(base_ + block.at(index), bytes_of(value));
    }
    template <class T>
    T read(formats::regs::Block<T> block) const {
      T value{};
      link_->load(base_ + block.at(), writable_bytes_of(value));
      return value;
    }

   private:
    CardLink* link_;
    std::uint64_t base_;
  };

  CardLink(Card& card, HostMemory& memory);

  Window card() { return {*this, 0}; }
  Window port(unsigned port) { return {*this, formats::regs::port_window(port)}; }

  // As on PCIe, a store that nothing takes is lost, and such a load gives zeros.
  void store(std::uint64_t address, std::span<const std::uint8_t> from, Time delay = {});
  void load(std::uint64_t address, std::span<std::uint8_t> into);

  // Of host memory, by the card.
  struct DmaBytes {
    std::uint64_t read = 0;
    std::uint64_t written = 0;
  };
  DmaBytes dma_bytes() const { return dma_bytes_; }

  // No access reaches the card from now on, so it may be destroyed first.
  void unplug() { plugged_ = false; }

  std::function<void(unsigned vector)> on_interrupt;
  AddressRange watched{};  // a DMA that starts in here calls on_watched_dma
  std::function<void(bool write, std::uint64_t offset)> on_watched_dma;

 private:
  CardAdapter adapter_;
  DmaBytes dma_bytes_{};
  bool plugged_ = true;
};

}  // namespace hblsim::kernel
