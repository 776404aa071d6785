#pragma once

#include <cstdint>
#include <functional>

#include "sim/port/port_core.h"
#include "sim/port/timer.h"

namespace hblsim::nic {

// Runs a Gaudi requester's timer, and rolls it back when that expires.
class Retransmit {
 public:
  explicit Retransmit(PortCore& port)
      : port_(port), timer_(port.params, [this](std::uint32_t qpn) {
          port_.visit_requester(
              qpn, now(), [this, qpn](RequesterContext& qp, Time at) { time_out(qp, qpn, at); });
        }) {}

  // From a visit that sends a packet.
  void prepare(const RequesterContext& qp, std::uint32_t qpn) {
    const auto period = requester::timeout(qp);
    timer_.set_period(qpn, period ? Time{*period} : kNever);
  }

  // That packet is going onto the wire.
  void on_sent(std::uint32_t qpn) { timer_.start(qpn); }

  // From a visit that took an acknowledgement, or changed the context.
  void on_ack(const RequesterContext& qp, std::uint32_t qpn, bool progress) {
    const bool waiting = requester::awaits_ack(qp) || qp.awaiting_peer_room;
    if (progress || !waiting) timer_.stop(qpn);
    if (progress && waiting) timer_.start(qpn);
  }

  // Reports of room in a peer's rendezvous ring are not resent, so a QP that waits for one asks
  // after each timeout. A slow peer is no error: at the retry limit the QP only stops asking.
  void await_peer_room(const RequesterContext& qp, std::uint32_t qpn) {
    prepare(qp, qpn);
    timer_.start(qpn);
  }
  std::function<void(const RequesterContext&, std::uint32_t qpn, Time)> ask_for_room;

 private:
  void time_out(RequesterContext& qp, std::uint32_t qpn, Time at) {
    if (!qp.valid || qp.error) return;
    if (!requester::awaits_ack(qp)) {
      if (!qp.awaiting_peer_room || qp.timeout_retries >= port_.retry_limits().timeouts) return;
      ++qp.timeout_retries;
      ask_for_room(qp, qpn, at);
      return timer_.start(qpn);
    }
    ++port_.counters.timeouts;
    const QpError error = requester::take_timeout(qp, port_.retry_limits());
    if (error != QpError::kNone) return port_.fail(qp, qpn, error, at);
    port_.wake(qp, qpn, at);
  }

  PortCore& port_;
  Timer timer_;
};

}  // namespace hblsim::nic
