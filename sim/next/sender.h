#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "sim/next/requester.h"
#include "sim/port/scheduler.h"
#include "sim/port/tx_buffer.h"

namespace hblsim::next {

// Gives each turn its send entries, and cuts them into request packets.
class Sender {
 public:
  Sender(QpTable& qps, Requester& requester, nic::TxBuffer& buffer);

  // Goes on, if there is room in the buffer.
  void issue();

  Gate fetch_gate;
  Gate tx_gate;

 private:
  struct Turn {
    std::uint32_t qpn;
    std::uint64_t epoch;
    std::uint32_t index;  // of entries[next]
    std::vector<hw::SendWqe> entries;
    std::size_t next = 0;
    std::uint32_t packets = 0;
  };
  using TurnPtr = std::shared_ptr<Turn>;

  void begin_turn(Qp& qp, std::uint32_t qpn, Time at);
  void end_turn(Qp& qp, std::uint32_t qpn, Time at);
  bool turn_goes_on(const Qp& qp, const Turn& turn);
  void step(Qp& qp, Turn& turn, Time at);
  bool begin_entry(Qp& qp, const Turn& turn, Time& at);
  void send_packet(Qp& qp, Turn& turn, Flight& flight, Time at);

  QpTable& qps_;
  Requester& requester_;
  nic::TxBuffer& buffer_;
  nic::Scheduler scheduler_;

  TimedQueue<TurnPtr> fetched_;
  Fifo<TurnPtr> turns_;
  bool visiting_ = false;
  Resource builder_;
  TimedEvent resume_;
};

}  // namespace hblsim::next
