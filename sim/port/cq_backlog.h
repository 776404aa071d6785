#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/port/cq_writer.h"

namespace hblsim::nic {

// Offers each CQ's completions to the CQ writer, one at a time. One whose ring is full waits here,
// in order, without holding up other CQs.
template <class Rings>
class CqBacklog {
 public:
  using Completion = typename Rings::Completion;

  virtual ~CqBacklog() = default;

  void append(CqWriter<Rings>& writer, std::uint32_t cq, const Completion& completion, Time at) {
    Queue& queue = queues_[cq];
    queue.waiting.push({&writer, completion, appended_++});
    offer(cq, queue, at);
  }

  // `owner` is the name of the port or the card that has these CQs.
  void describe_waits(std::string_view owner, std::vector<std::string>& lines) const {
    for (const auto& [cq, queue] : queues_) {
      if (!queue.full) continue;
      lines.push_back(fmt::format("{} CQ {} is full, and waits for its consumer index", owner, cq));
    }
  }

 protected:
  struct Waiting {
    CqWriter<Rings>* writer;
    Completion completion;
    std::uint64_t number;  // counts all CQs' completions
  };
  struct Queue {
    Fifo<Waiting> waiting;
    bool offered = false;        // the first entry is with the writer
    bool full = false;           // it was refused, and nothing has been consumed since
    bool full_reported = false;  // it was refused, and on_full() has been told
    bool room_made = false;      // since it was offered
  };

  // The CQ's consumer index has moved, or it has been set up anew.
  void make_room(std::uint32_t cq) {
    Queue& queue = queues_[cq];
    queue.full = false;
    queue.room_made = true;
    offer(cq, queue, now());
  }

  // `pi` is the index just past it. Later completions may have been taken already.
  virtual void on_taken(std::uint32_t cq, const Completion& completion, std::uint32_t pi,
                        Time at) = 0;
  // Once for each completion that finds its ring full.
  virtual void on_full(std::uint32_t cq, std::uint32_t pi, PortServices& port, Time at) = 0;

  std::map<std::uint32_t, Queue> queues_;
  std::uint64_t appended_ = 0;

 private:
  void offer(std::uint32_t cq, Queue& queue, Time at) {
    if (queue.offered || queue.full || queue.waiting.empty()) return;
    queue.offered = true;
    queue.room_made = false;
    const auto done = [this, cq](bool taken, std::uint32_t pi, Time when) {
      answered(cq, taken, pi, when);
    };
    const Waiting& first = queue.waiting.front();
    first.writer->seam.send(BasicCqAppend<Rings>{cq, first.completion, done}, at);
  }

  void answered(std::uint32_t cq, bool taken, std::uint32_t pi, Time at) {
    Queue& queue = queues_[cq];
    const Waiting first = taken ? queue.waiting.pop() : queue.waiting.front();
    queue.offered = false;
    queue.full = !taken && !queue.room_made;
    if (!std::exchange(queue.full_reported, !taken) && !taken)
      on_full(cq, pi, first.writer->port, at);
    offer(cq, queue, at);
    if (taken) on_taken(cq, first.completion, pi, at);
  }
};

}  // namespace hblsim::nic
