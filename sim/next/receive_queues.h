#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

#include "sim/next/cqs.h"
#include "sim/next/tag_list.h"

namespace hblsim::next {

struct ReceiveQueue {
  bool empty() const { return pi == ci; }

  hw::regs::ReceiveQueueSetup setup;
  std::uint32_t pi = 0;
  std::uint32_t ci = 0;
  std::uint32_t limit = 0;
  std::uint32_t tag_ops_ci = 0;
  TagList tags;
  // Set once its QP has failed: gets each entry, present or future.
  std::function<void(const ReceiveRequest&)> flush;
};

// The card's receive queues, which any port's QPs may draw on, and their tag lists.
class ReceiveQueues {
 public:
  explicit ReceiveQueues(nic::PortServices& events_port) : events_port_(events_port) {}

  void configure(const hw::regs::ReceiveQueueSetup& setup);
  void resize(const hw::regs::Resize& resize);
  void set_limit(const hw::regs::ReceiveQueueLimit& limit);
  // False if `user` has no such queue, or the index is more than a ring ahead.
  bool doorbell(unsigned user, std::uint32_t number, hw::doorbell::Kind kind, std::uint32_t pi);

  // Valid until the next configure().
  ReceiveQueue* find(std::uint32_t number);

  // Claims the next entry of a queue that is not empty, and calls `fetched` when it has been read.
  void take(ReceiveQueue& queue, Time at, std::function<void(const ReceiveRequest&)> fetched);
  void start_flushing(ReceiveQueue& queue, std::function<void(const ReceiveRequest&)> flush);

  // Set by the first port, which writes the completions of tag operations.
  std::function<void(std::uint32_t cq, const hw::Cqe&)> complete;

 private:
  template <class Entry>
  void fetch(std::uint64_t address, Time at, std::function<void(const Entry&)> fetched);
  void run_tag_op(std::uint32_t number, std::uint32_t index, const hw::TagOp& op);

  nic::PortServices& events_port_;
  std::unordered_map<std::uint32_t, ReceiveQueue> queues_;
  TimedQueue<std::function<void()>> arrivals_{[](const auto& use) { use(); }};
};

}  // namespace hblsim::next
