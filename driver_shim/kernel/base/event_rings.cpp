#include "driver_shim/kernel/base/event_rings.h"

namespace hblsim::kernel {
namespace {

namespace regs = formats::regs;
namespace eqe = formats::eqe;

constexpr std::uint32_t kEntries = 4096;
constexpr std::uint64_t kRingBytes = kEntries * eqe::kBytes;
constexpr std::uint64_t kIndexStride = 64;

}  // namespace

void EventRings::start(Board& board) {
  rings_ = board.machine.memory.allocate(regs::kPorts * kRingBytes);
  indices_ = board.machine.memory.allocate(regs::kPorts * kIndexStride);
  for (unsigned port = 0; port < regs::kPorts; ++port) {
    board.link.port(port).write(
        regs::kEventQueue, {1, regs::kKernelAsid, rings_.bus_address + port * kRingBytes, kEntries,
                            indices_.bus_address + port * kIndexStride});
  }
}

std::vector<EventRings::Event> EventRings::take(unsigned port) {
  std::uint32_t written = 0;
  std::memcpy(&written, &indices_.bytes[port * kIndexStride], sizeof written);
  std::uint32_t& read = read_[port];
  if (written - read > kEntries) read = written - kEntries;

  std::vector<Event> events;
  for (; read != written; ++read) {
    const auto entry =
        rings_.bytes.subspan(port * kRingBytes + read % kEntries * eqe::kBytes, eqe::kBytes);
    events.push_back({formats::get<eqe::Type>(entry, eqe::kType),
                      formats::get<std::uint32_t>(entry, eqe::kSubject),
                      formats::get<std::uint32_t>(entry, eqe::kData)});
  }
  return events;
}

}  // namespace hblsim::kernel
