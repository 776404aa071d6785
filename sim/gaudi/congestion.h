#pragma once

#include <cstdint>
#include <span>

#include "sim/gaudi/qp_table.h"
#include "sim/port/ring_writer.h"

namespace hblsim::gaudi {

// The NIC's half of congestion control: it reports one round trip at a time in the congestion
// queue, and software answers with messages that set a QP's window, burst and pacing.
class Congestion {
 public:
  explicit Congestion(QpTable& qps) : qps_(qps) {}

  void configure(const formats::regs::Ring& ring) { queue_ = {ring}; }

  // A packet that asks for an acknowledgement is being built.
  void on_ack_request(RequesterContext& qp, std::uint32_t psn, Time at) const;
  // An acknowledgement has made progress.
  void on_progress(RequesterContext& qp, std::uint32_t qpn, Time at);

  void apply(RequesterContext& qp, std::uint32_t qpn, std::span<const std::uint8_t> message,
             Time at);

 private:
  std::uint32_t timestamp(Time at) const;

  QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  nic::RingWriter queue_;
};

}  // namespace hblsim::gaudi
