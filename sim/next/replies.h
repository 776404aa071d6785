#pragma once

#include <cstdint>

#include "sim/next/qp_table.h"
#include "sim/port/tx_buffer.h"

namespace hblsim::next {

// Sends a responder's acknowledgements and read data. A QP's replies keep their order, because one
// that overtook read data would tell the requester that the data was lost.
class Replies {
 public:
  Replies(QpTable& qps, nic::TxBuffer& buffer, nic::Mac& mac)
      : qps_(qps), buffer_(buffer), mac_(mac) {
    qps.port.meter("reply_builder", builder_);
  }

  // From a visit. The reply goes out once the data before it is in memory.
  void send(std::uint32_t qpn, const Reply& reply, Time at);

  // Goes on, if there is room in the buffer.
  void issue();
  // A reply that went through the buffer has reached the wire.
  void on_sent();

 private:
  void enqueue(const Lifetime& qp, const Reply& reply);
  PacketPtr build(std::uint32_t qpn, const Reply& reply) const;
  void send_next(Progress& progress);

  QpTable& qps_;
  nic::TxBuffer& buffer_;
  nic::Mac& mac_;
  Fifo<Lifetime> waiting_;  // round robin, a packet at a time
  struct Buffered {
    Lifetime qp;
    std::optional<std::uint32_t> answers_psn;  // of a read or an atomic
  };
  Fifo<Buffered> in_buffer_;
  Resource builder_;
};

}  // namespace hblsim::next
