#include "sim/next/cqs.h"

#include <algorithm>

namespace hblsim::next {

using hw::doorbell::Kind;

void Cqs::configure(const hw::regs::CqSetup& setup) {
  const auto number = static_cast<std::uint32_t>(setup.number);
  queues_.erase(number);
  if (setup.entries != 0) queues_.emplace(number, Queue{setup});
}

bool Cqs::doorbell(unsigned user, std::uint32_t number, Kind kind, std::uint32_t ci) {
  const auto found = queues_.find(number);
  if (found == queues_.end() || found->second.setup.user != user) return false;
  Queue& queue = found->second;
  // An index that is older than the last, or past the producer's, says nothing new.
  const std::uint32_t consumed = index_distance(static_cast<std::uint32_t>(queue.ci), ci);
  if (consumed <= queue.pi - queue.ci) queue.ci += consumed;
  if (kind != Kind::kConsumed && queue.armed != Kind::kArm) queue.armed = kind;
  drain(queue, now());
  return true;
}

void Cqs::append(nic::PortCore& from, std::uint32_t number, const hw::Cqe& cqe, bool solicited,
                 Time at) {
  const auto found = queues_.find(number);
  if (found == queues_.end()) return;
  found->second.waiting.push({&from, cqe, solicited || cqe.status != hw::Status::kSuccess});
  drain(found->second, at);
}

void Cqs::drain(Queue& queue, Time at) {
  const nic::CardServices& card = events_port_.card;
  const std::uint64_t old_pi = queue.pi;
  while (!queue.waiting.empty() && queue.pi - queue.ci < queue.setup.entries) {
    Waiting next = queue.waiting.pop();
    at = writer_.use(at, card.params.cycles(card.params.cq_writer.cycles));
    next.cqe.timestamp_ns = static_cast<std::uint64_t>(at / std::chrono::nanoseconds(1));
    const Probe::Raw entry = formats::bytes_of(next.cqe);
    card.bus.write(queue.setup.address + queue.pi++ % queue.setup.entries * entry.size(), entry,
                   at);
    if (next.solicited) queue.solicited_pi = queue.pi;
    ++next.from->counters.cqes;
    card.probes.tell(&Probe::cqe, next.from->id, static_cast<unsigned>(queue.setup.number), entry,
                     at);
  }
  if (queue.pi != old_pi) {
    card.bus.write(queue.setup.pi_address, formats::bytes_of(static_cast<std::uint32_t>(queue.pi)),
                   at);
  }

  if (!queue.waiting.empty() && !queue.stalled) {
    ++queue.waiting.front().from->counters.cq_stalls;
    raise(formats::eqe::Type::kCqError, queue, at);
  }
  queue.stalled = !queue.waiting.empty();

  const std::uint64_t newest = queue.armed == Kind::kArm ? queue.pi : queue.solicited_pi;
  if (queue.armed && newest > std::max(queue.ci, queue.announced_pi)) {
    queue.armed.reset();
    queue.announced_pi = queue.pi;
    raise(formats::eqe::Type::kCompletion, queue, at);
  }
}

void Cqs::raise(formats::eqe::Type type, const Queue& queue, Time at) {
  events_port_.seams.event_queue.send(
      {type, static_cast<std::uint32_t>(queue.setup.number), static_cast<std::uint32_t>(queue.pi)},
      at);
}

void Cqs::describe_waits(std::vector<std::string>& lines) const {
  for (const auto& [number, queue] : queues_) {
    if (!queue.stalled) continue;
    lines.push_back(
        fmt::format("hbl_{} CQ {} is full, and waits to be polled", events_port_.id.card, number));
  }
}

}  // namespace hblsim::next
