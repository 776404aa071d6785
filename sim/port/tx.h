#pragma once

#include <cstdint>
#include <vector>

#include "sim/core/resource.h"
#include "sim/gaudi/congestion.h"
#include "sim/gaudi/retire.h"
#include "sim/gaudi/retransmit.h"
#include "sim/port/scheduler.h"
#include "sim/port/tx_buffer.h"

namespace hblsim::nic {

// Asks for each turn's entries, and cuts them into packets, one turn at a time.
class Tx : public Callee<Turn> {
 public:
  Tx(PortCore& port, Mac& mac, Retransmit& retransmit, Retire& retire, Congestion& congestion);

  void accept(Turn turn, Time at) override;
  void abort(std::uint32_t qpn) { buffer_.abort(qpn); }

 private:
  struct QueuedTurn {
    Turn turn;
    Time ready;
    std::size_t next_entry = 0;
    std::uint32_t packets = 0;
  };

  void begin_turn(RequesterContext& qp, std::uint32_t qpn, Time at);
  void end_turn(RequesterContext& qp, std::uint32_t qpn, Time at);
  void issue();
  void step(RequesterContext& qp, Time at);
  bool turn_goes_on(const RequesterContext& qp, const QueuedTurn& turn) const;
  PacketPtr build(const RequesterContext& qp, std::uint32_t qpn, const SendWork& work,
                  const requester::Step& step) const;
  void read_payload(PacketPtr packet, std::uint32_t asid, const SendWork& work,
                    const requester::Step& step, Time at);

  PortCore& port_;
  Scheduler scheduler_;
  TxBuffer buffer_;
  Retransmit& retransmit_;
  Retire& retire_;
  Congestion& congestion_;

  Fifo<QueuedTurn> turns_;
  bool issuing_ = false;
  bool visiting_ = false;
  Resource builder_;
  TimedEvent resume_;
};

}  // namespace hblsim::nic
