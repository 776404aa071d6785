// The event queues of a card's ports.
#pragma once

#include "driver_shim/kernel/base/board.h"
#include "formats/queues.h"

namespace hblsim::kernel {

class EventRings {
 public:
  struct Event {
    formats::eqe::Type type;
    std::uint32_t subject;
    std::uint32_t data;
  };

  // Allocates the rings and gives them to the ports.
  void start(Board& board);
  // What a hardware port has written since the last call, less what it has overwritten.
  std::vector<Event> take(unsigned port);

 private:
  Pages rings_;
  Pages indices_;
  std::array<std::uint32_t, formats::regs::kPorts> read_{};
};

}  // namespace hblsim::kernel
