#include "testbench/traffic/traffic.h"

#include <algorithm>
#include <cstring>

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

const PortPlan& Traffic::port_of(const End& end) const {
  return *std::ranges::find_if(ports, [&](const PortPlan& port) {
    return port.card == end.card && port.number == end.port;
  });
}

std::uint64_t slot_address(const ChipFacts& chip, Memory memory, unsigned slot) {
  constexpr std::uint64_t kHostBase = 0xFFF0'0100'0000'0000;
  return (memory == Memory::kDevice ? chip.device_virtual.base : kHostBase) + slot * kSlotBytes;
}

bench::Entries Encoder::next(const Work& work, std::size_t member, std::uint64_t repeat) {
  bench::WorkRequest request = work.request;
  if (work.step != 0) {
    const std::uint64_t places = work.room / work.step + 1;
    const std::uint64_t offset = (repeat * work.qps + member) % places * work.step;
    if (request.local != 0) request.local += offset;
    if (request.remote != 0) request.remote += offset;
  }
  request.cqe = request.cqe && ((repeat + 1) % work.cqe_every == 0 || repeat + 1 == work.count);
  request.local_tag += static_cast<std::uint32_t>(repeat);
  const bool tag_is_operand = request.opcode == formats::opcode::kFetchAdd;
  if (!tag_is_operand) request.remote_tag += static_cast<std::uint32_t>(repeat);

  const auto slot = static_cast<std::uint32_t>(posted_++ % ring_entries_);
  bench::Entries entries = bench::encode(chip_, request, slot, rendezvous_);
  if (request.opcode == formats::opcode::kWriteRendezvous ||
      request.opcode == formats::opcode::kReadRendezvous) {
    ++rendezvous_;
  }
  for (const Patch& patch : work.patches) {
    formats::set(patch.receive ? std::span<std::uint8_t>(entries.receive) : entries.send,
                 patch.field, patch.value);
  }
  return entries;
}

}  // namespace hblsim::stress
