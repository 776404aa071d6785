#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>

#include "sim/core/resource.h"
#include "sim/port/port_services.h"

namespace hblsim::nic {

// Gives QPs their turns: round robin within a priority, and the lowest priority number first.
// Several QPs have turns at once, so that one's entries are fetched while another's packets go out.
class Scheduler : public Callee<Runnable> {
 public:
  Scheduler(PortServices& port, std::function<void(std::uint32_t qpn, Time)> begin_turn);

  void accept(Runnable qp, Time at) override;
  // Pacing: the QP's next turn starts no sooner.
  void hold(std::uint32_t qpn, Time until) { holds_[qpn] = until; }

  void end_turn();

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

  PortServices& port_;
  std::function<void(std::uint32_t qpn, Time)> begin_turn_;
  std::array<Fifo<Queued>, 4> queues_;
  std::map<std::uint32_t, Time> holds_;
  TimedQueue<Runnable> paced_;
  Resource picker_;
  unsigned turns_ = 0;
};

// From a visit: queues the QP for a turn, if it can send and has none coming.
void wake(auto& qps, auto& qp, std::uint32_t qpn, Time at) {
  if (qp.in_work || !qps.can_send(qp, qpn)) return;
  qp.in_work = true;
  qps.port.seams.scheduler.send({qpn, qp.scheduling_priority()}, at);
}

}  // namespace hblsim::nic
