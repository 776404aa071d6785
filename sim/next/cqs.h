#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/core/resource.h"
#include "sim/next/qp.h"
#include "sim/port/port_core.h"

namespace hblsim::next {

// The card's completion queues. They raise their events on `events_port`.
class Cqs {
 public:
  explicit Cqs(nic::PortCore& events_port) : events_port_(events_port) {}

  void configure(const hw::regs::CqSetup& setup);
  // False if `user` has no such CQ.
  bool doorbell(unsigned user, std::uint32_t number, hw::doorbell::Kind kind, std::uint32_t ci);

  // `from` is the port that gets the credit in counters and traces.
  void append(nic::PortCore& from, std::uint32_t number, const hw::Cqe& cqe, bool solicited,
              Time at);

  void describe_waits(std::vector<std::string>& lines) const;

 private:
  struct Waiting {
    nic::PortCore* from;
    hw::Cqe cqe;
    bool solicited;
  };
  // These indices never wrap.
  struct Queue {
    hw::regs::CqSetup setup;
    std::uint64_t pi = 0;
    std::uint64_t ci = 0;
    std::uint64_t solicited_pi = 0;  // just past the last solicited entry
    std::uint64_t announced_pi = 0;  // at the last event
    std::optional<hw::doorbell::Kind> armed;
    bool stalled = false;
    Fifo<Waiting> waiting;
  };

  void drain(Queue& queue, Time at);
  void raise(formats::eqe::Type type, const Queue& queue, Time at);

  nic::PortCore& events_port_;
  std::unordered_map<std::uint32_t, Queue> queues_;
  Resource writer_;
};

}  // namespace hblsim::next
