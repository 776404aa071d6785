#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "sim/port/port_core.h"

namespace hblsim::nic {

// Delivers signals: the sync object first, then the CQE. A CQE whose ring is full waits here, in
// order, without holding up other CQs. Once too many wait, the engines that make them must stop.
class Completions {
 public:
  explicit Completions(PortCore& port) : port_(port) {}

  void signal(const Signal& signal, std::uint32_t cq, const Completion& completion, Time at);

  bool congested() const { return backlog_ >= port_.params.cq_writer.backlog_entries; }
  // `resume` is called whenever congested() stops being true.
  void on_relief(std::function<void(Time)> resume) { resumes_.push_back(std::move(resume)); }

  void configure(std::uint32_t cq, const formats::regs::Ring& ring);
  // A 4- or 8-byte store at `offset` in a CQ's register slot arrives now.
  void store(std::uint32_t slot_cq, unsigned offset, std::span<const std::uint8_t> data);

  // The CQs that are full and have entries waiting.
  std::vector<std::uint32_t> stalled() const;

 private:
  struct Queue {
    Fifo<Completion> waiting;
    formats::Bytes<8> registers{};
    bool offered = false;    // the first entry is with the writer
    bool full = false;       // it was refused, and nothing has been consumed since
    bool stalled = false;    // it was refused, and the event has been raised
    bool room_made = false;  // since it was offered
  };

  void make_room(std::uint32_t cq, CqRequest request);
  void offer(std::uint32_t cq, Time at);
  void answered(std::uint32_t cq, bool taken, std::uint32_t pi, Time at);

  PortCore& port_;
  std::array<Queue, formats::regs::kCqs> queues_;
  std::uint32_t backlog_ = 0;
  std::vector<std::function<void(Time)>> resumes_;
};

}  // namespace hblsim::nic
