#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <systemc>
#include <tlm>
#include <vector>

#include "sim/card_dma.h"

namespace hblsim {

// Makes a card's DMA on a TLM-2.0 socket: through DMI where the target grants it, and otherwise
// from a thread, in which the target may wait.
class DmaInitiator {
 public:
  using Finish = std::function<void(const DmaResult&)>;

  DmaInitiator(tlm::tlm_initiator_socket<>& socket, Finish finish);

  // With no result, `finish` gets it later.
  std::optional<DmaResult> start(const DmaAccess& access);
  // The access that was started is no longer wanted, and its buffer is gone.
  void abandon() { waiting_ = current_ = std::nullopt; }
  void invalidate(std::uint64_t first, std::uint64_t last);
  void peek(std::uint64_t address, std::span<std::uint8_t> into);

 private:
  const tlm::tlm_dmi* find_dmi(const DmaAccess& access) const;
  DmaResult transport(const DmaAccess& access);
  void run();

  tlm::tlm_initiator_socket<>& socket_;
  Finish finish_;
  std::vector<tlm::tlm_dmi> regions_;
  std::string error_;

  std::optional<sc_core::sc_event> started_;  // made with the thread
  std::optional<DmaAccess> waiting_;
  std::optional<DmaAccess> current_;
};

}  // namespace hblsim
