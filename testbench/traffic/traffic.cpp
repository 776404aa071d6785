#include "testbench/traffic/traffic.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "testbench/traffic/random.h"

namespace hblsim::stress {

std::vector<std::uint8_t> Buffer::contents() const {
  std::vector<std::uint8_t> data(bytes + 8);
  std::uint64_t seed = 0;
  for (const char letter : name) seed = Random(seed + letter).next();
  Random random(seed);
  for (std::uint64_t offset = 0; offset < bytes && !zeros; offset += 8) {
    const std::uint64_t word = random.next();
    std::memcpy(&data[offset], &word, 8);
  }
  data.resize(bytes);
  return data;
}

const Work* Traffic::first_patched() const {
  for (const Phase& phase : phases) {
    for (const Work& work : phase.work) {
      if (!work.patches.empty()) return &work;
    }
  }
  return nullptr;
}

void Traffic::leave_unread_buffers_empty() {
  if (first_patched() != nullptr) return;
  for (Buffer& buffer : buffers) buffer.zeros |= buffer.unread;
}

void Traffic::leave_out_payload() {
  has_payload = false;
  if (const Work* const work = first_patched()) {
    throw std::invalid_argument(fmt::format(
        "{}:{}: --no-payload cannot go with swqe[..] or rwqe[..], which may send the bytes into "
        "a work queue",
        name, work->line));
  }
}

const PortPlan& Traffic::port_of(const End& end) const {
  return *std::ranges::find_if(ports, [&](const PortPlan& port) {
    return port.card == end.card && port.number == end.port;
  });
}

std::optional<std::string> find_uncabled(const Traffic& traffic, const Topology& topology) {
  for (std::size_t i = 0; i < traffic.ends.size(); i += 2) {
    const End& near = traffic.ends[i];
    const End& far = traffic.ends[peer_of(i)];
    const PortId a{near.card, near.port};
    const PortId b{far.card, far.port};
    // The player refuses a card that is not there, and next loops its own frames back.
    if (std::max(a.card, b.card) >= topology.sites.size() || (traffic.on_next() && a == b) ||
        topology.joins(a, b)) {
      continue;
    }
    return fmt::format(
        "{}: QP '{}' has card={} port={} peer-card={} peer-port={}, and the topology does not join "
        "those ports",
        traffic.name, near.name, a.card, a.port, b.card, b.port);
  }
  return std::nullopt;
}

std::uint64_t slot_address(const ChipFacts& chip, Memory memory, unsigned slot) {
  constexpr std::uint64_t kHostBase = 0xFFF0'0100'0000'0000;
  return (memory == Memory::kDevice ? chip.device_virtual.base : kHostBase) + slot * kSlotBytes;
}

std::vector<std::uint8_t> inline_bytes(std::uint32_t tag, std::uint32_t size) {
  std::vector<std::uint8_t> data(size);
  for (std::uint32_t i = 0; i < size; ++i) data[i] = static_cast<std::uint8_t>(tag + 37 * (i + 1));
  return data;
}

}  // namespace hblsim::stress
