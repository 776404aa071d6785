#pragma once

#include <cstdint>
#include <unordered_map>

#include "sim/next/rings.h"
#include "sim/port/cq_backlog.h"

namespace hblsim::next {

// The card's completion queues, which any port's CQ writer may fill, and their events.
class Cqs : public nic::CqBacklog<Rings> {
 public:
  explicit Cqs(nic::PortServices& events_port) : events_port_(events_port) {}

  void configure(const hw::regs::CqSetup& setup);
  void resize(const hw::regs::Resize& resize);
  void set_limit(const hw::regs::CqLimit& limit);
  hw::regs::CqStatus status(std::uint32_t cq) const;
  // False if `user` has no such CQ.
  bool doorbell(unsigned user, std::uint32_t number, hw::doorbell::Kind kind, std::uint32_t ci);
  // False if the CQ has been overrun.
  bool complete(nic::CqWriter<Rings>& writer, std::uint32_t cq, Completion completion, Time at);
  // Runs `action` once each completion so far has been written, or has found its CQ full.
  void after_writes(std::function<void(Time)> action);

  nic::CqRings rings;

 private:
  void on_taken(std::uint32_t cq, const Completion& completion, std::uint32_t pi, Time at) override;
  void on_full(std::uint32_t cq, std::uint32_t pi, nic::PortServices& port, Time at) override;
  void notify(std::uint32_t cq, CqNotification& state, Time at);
  void run_actions(Time at);

  nic::PortServices& events_port_;
  std::unordered_map<std::uint32_t, std::shared_ptr<CqNotification>> notifications_;
  Fifo<std::pair<std::uint64_t, std::function<void(Time)>>> actions_;  // behind so many completions
};

}  // namespace hblsim::next
