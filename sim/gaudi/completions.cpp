#include "sim/gaudi/completions.h"

#include <algorithm>
#include <utility>

namespace hblsim::nic {

void Completions::signal(const Signal& signal, std::uint32_t cq, const Completion& completion,
                         Time at) {
  if (signal.sync) port_.write_sync_object(*signal.sync, at);
  if (!signal.cqe) return;
  queues_[cq].waiting.push(completion);
  ++backlog_;
  offer(cq, at);
}

void Completions::configure(std::uint32_t cq, const formats::regs::Ring& ring) {
  make_room(cq, CqSetup{cq, ring});
}

void Completions::store(std::uint32_t slot_cq, unsigned offset,
                        std::span<const std::uint8_t> data) {
  auto& registers = queues_[slot_cq].registers;
  const auto end = static_cast<unsigned>(offset + data.size());
  if (end > registers.size()) return;
  std::ranges::copy(data, registers.begin() + offset);
  const auto consumed =
      port_.rules.cq_consumed(slot_cq, formats::get<std::uint32_t>(registers, {0, 32}),
                              formats::get<std::uint32_t>(registers, {32, 32}), end);
  if (!consumed) return;
  if (consumed->cq >= queues_.size()) {
    return port_.warn("CQ number",
                      "a consumer-index store names CQ {}, and is dropped; the CQ number goes in "
                      "the low word and the index in the high one",
                      consumed->cq);
  }
  make_room(consumed->cq, *consumed);
}

void Completions::make_room(std::uint32_t cq, CqRequest request) {
  port_.seams.cq_writer.send(std::move(request), now());
  queues_[cq].full = false;
  queues_[cq].room_made = true;
  offer(cq, now());
}

void Completions::offer(std::uint32_t cq, Time at) {
  Queue& queue = queues_[cq];
  if (queue.offered || queue.full || queue.waiting.empty()) return;
  queue.offered = true;
  queue.room_made = false;
  const auto done = [this, cq](bool taken, std::uint32_t pi, Time when) {
    answered(cq, taken, pi, when);
  };
  port_.seams.cq_writer.send(CqAppend{cq, queue.waiting.front(), done}, at);
}

void Completions::answered(std::uint32_t cq, bool taken, std::uint32_t pi, Time at) {
  Queue& queue = queues_[cq];
  const bool was_congested = congested();
  queue.offered = false;
  if (taken) {
    queue.waiting.pop();
    --backlog_;
  } else if (!queue.stalled) {
    ++port_.counters.cq_stalls;
    port_.seams.event_queue.send({formats::eqe::Type::kCqError, cq, pi}, at);
  }
  queue.stalled = !taken;
  queue.full = !taken && !queue.room_made;
  offer(cq, at);
  if (!was_congested || congested()) return;
  for (const auto& resume : resumes_) resume(at);
}

std::vector<std::uint32_t> Completions::stalled() const {
  std::vector<std::uint32_t> cqs;
  for (std::uint32_t cq = 0; cq < queues_.size(); ++cq) {
    if (queues_[cq].full) cqs.push_back(cq);
  }
  return cqs;
}

}  // namespace hblsim::nic
