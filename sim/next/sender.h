#pragma once

#include "sim/next/requester.h"
#include "sim/next/work.h"
#include "sim/port/tx.h"

namespace hblsim::next {

// Checks send entries, and cuts them into request packets.
class Sender : public nic::Tx<QpTable> {
 public:
  Sender(QpTable& qps, nic::Mac& mac, Requester& requester) : Tx(qps, mac), requester_(requester) {}

 private:
  void step(Qp& qp, Turn& turn, Time at) override;
  bool begin_entry(Qp& qp, const Turn& turn, Time& at);
  LocalError change_window(const Qp& qp, const Turn& turn, Time& at);
  void send_packet(Qp& qp, Turn& turn, SendRequest& request, Time built, Time at);

  Requester& requester_;
};

}  // namespace hblsim::next
