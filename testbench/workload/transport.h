// Writes between a workload's cards, on any chip.
#pragma once

#include <functional>
#include <memory>

#include "sim/core/fifo.h"
#include "testbench/traffic/queues.h"
#include "testbench/workload/routes.h"

namespace hblsim::workload {

// What a write is part of.
struct Ticket {
  Id operation;
  // In a collective.
  std::uint16_t sender = 0;
  std::uint16_t receiver = 0;
  std::uint32_t step = 0;
  std::uint8_t stream = 0;
  bool reported = true;
};

class Transport {
 public:
  using Event = std::function<void(Ticket)>;

  // It ends SystemC's elaboration. Each piece gives both events.
  Transport(const Routes& routes, Cluster& cluster, Event on_arrived, Event on_acknowledged);

  // Spreads the bytes over the route's QPs. Returns the number of pieces.
  unsigned send(unsigned from, unsigned to, std::uint64_t bytes, const Ticket& ticket);

 private:
  struct Piece {
    Ticket ticket;
    std::uint32_t bytes;
  };
  // The counts are from the front of `pieces`, which a piece leaves after both its events.
  struct End {
    Fifo<Piece> pieces;
    std::uint32_t posted = 0;
    std::uint32_t arrived = 0;
    std::uint32_t acknowledged = 0;
    std::uint32_t next_link = 0;  // of the route whose first end this is
  };

  void post(std::size_t end);
  void post_receives(std::size_t end);
  void take(const stress::ArrivedCqe& cqe);

  const Routes& routes_;
  const stress::Traffic& traffic_;
  Event on_arrived_;
  Event on_acknowledged_;
  stress::Drivers drivers_;
  std::unique_ptr<stress::Queues> queues_;
  std::vector<End> ends_;
  std::vector<std::vector<std::uint32_t>> ends_by_number_;  // by card and port, then QP
};

}  // namespace hblsim::workload
