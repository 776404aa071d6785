#include "driver_shim/kernel/base/card_link.h"

#include <algorithm>

namespace hblsim::kernel {

CardLink::CardLink(Card& card, HostMemory& memory)
    : adapter_(
          card,
          [this, &memory](bool write, std::uint64_t address, std::span<std::uint8_t> data) {
            if (watched.contains(address)) on_watched_dma(write, address - watched.base);
            (write ? dma_bytes_.written : dma_bytes_.read) += data.size();
            return memory.transfer(write, address, data);
          },
          [this](unsigned vector) { on_interrupt(vector); }) {}

void CardLink::store(std::uint64_t address, std::span<const std::uint8_t> from, Time delay) {
  if (plugged_) adapter_.write(address, from, delay);
}

void CardLink::load(std::uint64_t address, std::span<std::uint8_t> into) {
  std::ranges::fill(into, 0);
  if (plugged_) adapter_.read(address, into);
}

}  // namespace hblsim::kernel
