#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "sim/core/resource.h"
#include "sim/nic/port_core.h"

namespace hblsim::nic {

// Gives QPs their turns: round robin within a priority, and the lowest priority number first.
// Several QPs have turns at once, so that one's entries are fetched while another's packets go out.
class Scheduler : public Callee<Runnable> {
 public:
  explicit Scheduler(PortCore& port);

  void accept(Runnable qp, Time at) override;

  // From within a visit to the QP. It rejoins its queue if it can send more.
  void end_turn(RequesterContext& qp, std::uint32_t qpn, Time at);

  // Whether no other QP has a turn or waits for one.
  bool uncontended() const {
    return turns_ == 1 && std::ranges::all_of(queues_, &Fifo<Queued>::empty);
  }

 private:
  struct Queued {
    std::uint32_t qpn;
    Time since;
  };

  void pick();
  void begin_turn(RequesterContext& qp, std::uint32_t qpn, Time at);

  PortCore& port_;
  std::array<Fifo<Queued>, 4> queues_;
  TimedQueue<Runnable> paced_;
  Resource picker_;
  unsigned turns_ = 0;
};

}  // namespace hblsim::nic
