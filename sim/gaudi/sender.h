#pragma once

#include <unordered_map>

#include "sim/gaudi/congestion.h"
#include "sim/gaudi/retire.h"
#include "sim/port/timer.h"
#include "sim/port/tx.h"

namespace hblsim::gaudi {

// Cuts send entries into packets, and has them sent again when their timer expires.
class Sender : public nic::Tx<QpTable> {
 public:
  Sender(QpTable& qps, nic::Mac& mac, Retire& retire, Congestion& congestion);

  // From a visit that took an acknowledgement, or changed the context.
  void on_ack(const RequesterContext& qp, std::uint32_t qpn, bool progress);
  // Its peer has said how much room it has, or the QP starts afresh.
  void on_answer(std::uint32_t qpn) { unanswered_.erase(qpn); }

 private:
  void step(RequesterContext& qp, Turn& turn, Time at) override;
  PacketPtr build(const RequesterContext& qp, std::uint32_t qpn, const SendWork& work,
                  const requester::Step& step) const;
  void read_payload(PacketPtr packet, std::uint32_t asid, const SendWork& work,
                    const requester::Step& step, Time at);
  void time_out(RequesterContext& qp, std::uint32_t qpn, Time at);

  nic::Mac& mac_;
  Retire& retire_;
  Congestion& congestion_;
  nic::Timer timer_;
  std::unordered_map<std::uint32_t, std::uint64_t> unanswered_;  // questions in a row, by QP
};

}  // namespace hblsim::gaudi
