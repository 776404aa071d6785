#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "sim/nic/port_core.h"

namespace hblsim::nic {

// Retransmission timers, one a QP. Restarting one only notes the new deadline, which is looked at
// when the old one comes, so a stream of acknowledgements costs no events.
class Timer {
 public:
  explicit Timer(PortCore& port) : port_(port), alarm_([this] { expire_due(); }) {}

  // From a visit that sends a packet: notes how long the QP waits.
  void prepare(const RequesterContext& qp, std::uint32_t qpn);
  // That packet is going onto the wire. A timer that is running runs on.
  void start(std::uint32_t qpn);
  // From a visit that took an acknowledgement.
  void on_ack(const RequesterContext& qp, std::uint32_t qpn, bool progress);

 private:
  struct State {
    Time period = kNever;
    Time deadline = kNever;
    Time check_at = kNever;  // of the QP's live entry in `checks_`
  };
  using Check = std::pair<Time, std::uint32_t>;

  void check_by(std::uint32_t qpn, Time at);
  void expire_due();
  void time_out(RequesterContext& qp, std::uint32_t qpn, Time at);

  PortCore& port_;
  std::vector<State> timers_;
  std::priority_queue<Check, std::vector<Check>, std::greater<>> checks_;
  Alarm alarm_;
};

}  // namespace hblsim::nic
