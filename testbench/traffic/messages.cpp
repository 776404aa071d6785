#include "testbench/traffic/messages.h"

#include <utility>

namespace hblsim::stress {

Messages::Messages(const Traffic& traffic) : traffic_(traffic), rings_(traffic.ends.size()) {}

std::uint32_t& Messages::bytes_at(std::size_t end, std::uint32_t index) {
  std::vector<std::uint32_t>& bytes = rings_[end].bytes;
  const std::uint32_t slot = index % traffic_.ends[end].options.entries;
  if (slot >= bytes.size()) bytes.resize(slot + 1);
  return bytes[slot];
}

void Messages::post(std::size_t end, unsigned line, Time arrival) {
  rings_[end].posted.push({line, arrival, now()});
}

void Messages::begin(std::size_t end, std::uint32_t index, std::uint32_t payload_bytes) {
  // An entry begins again each time it is resent.
  begun_bytes_ += payload_bytes;
  begun_bytes_ -= std::exchange(bytes_at(end, index), payload_bytes);
}

void Messages::retire(std::size_t end, std::uint32_t index, Time at) {
  Ring& ring = rings_[end];
  const auto posted = ring.posted.empty() ? std::nullopt : std::optional(ring.posted.pop());
  const Retired entry{posted, index, std::exchange(bytes_at(end, index), 0), at};
  if (!posted) return succeed(entry, at);
  ring.retired.push(entry);
}

void Messages::complete(std::size_t end, const Cqe& cqe) {
  Fifo<Retired>& retired = rings_[end].retired;
  while (!retired.empty()) {
    const Retired entry = retired.pop();
    if (entry.index != cqe.index) {
      succeed(entry, entry.at);
      continue;
    }
    if (cqe.status == 0) return succeed(entry, now());
    if (failures_++ == 0 && entry.posted) first_failure_ = {entry.posted->line, cqe.status};
    return;
  }
}

void Messages::complete_silent() {
  for (Ring& ring : rings_) {
    while (!ring.retired.empty()) {
      const Retired entry = ring.retired.pop();
      succeed(entry, entry.at);
    }
  }
}

void Messages::succeed(const Retired& entry, Time at) {
  completed_bytes_ += entry.bytes;
  if (entry.posted && on_success)
    on_success(entry.posted->at - entry.posted->arrival, at - entry.posted->arrival);
}

}  // namespace hblsim::stress
