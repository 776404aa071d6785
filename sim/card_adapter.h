// The host's side of a card's three TLM sockets, as plain calls.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "sim/core/time.h"

namespace hblsim {

class Card;

class CardAdapter {
 public:
  // Serves a DMA by the card. Returns false if nothing is at the address.
  using DmaHandler =
      std::function<bool(bool write, std::uint64_t bus_address, std::span<std::uint8_t> data)>;
  using InterruptHandler = std::function<void(unsigned vector)>;

  // Binds all three sockets, so build it during elaboration.
  CardAdapter(Card& card, DmaHandler on_dma, InterruptHandler on_interrupt);
  ~CardAdapter();

  // Register accesses. They return false if the card refuses.
  bool write(std::uint64_t address, std::span<const std::uint8_t> from, Time delay = {});
  bool read(std::uint64_t address, std::span<std::uint8_t> into);

 private:
  class Sockets;  // hidden, so that users need not parse SystemC's headers
  std::unique_ptr<Sockets> sockets_;
};

}  // namespace hblsim
