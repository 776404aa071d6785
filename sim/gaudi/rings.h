#pragma once

#include "formats/registers.h"
#include "sim/gaudi/chip_rules.h"

namespace hblsim::gaudi {

// Where a port's work queues lie in memory, and how entries are coded.
struct Rings {
  using Queue = QueueFacts;
  using SendWork = hblsim::SendWork;
  using Completion = hblsim::Completion;
  static constexpr bool kByBusAddress = false;

  std::uint64_t send_entry(std::uint32_t qpn, const Queue& queue, std::uint32_t index) const {
    const auto& [first_qpn, count, its] = range_of(qpn);
    return its.send_base + (qpn - first_qpn) * its.send_stride +
           std::uint64_t{queue.ring.slot(index)} * queue.send_entry_bytes();
  }
  std::uint64_t receive_entry(std::uint32_t qpn, const Queue& queue, std::uint32_t index) const {
    const auto& [first_qpn, count, its] = range_of(qpn);
    return its.receive_base + (qpn - first_qpn) * its.receive_stride +
           queue.ring.slot(index) * formats::rwqe::kBytes;
  }
  formats::regs::CollectiveWqArrays range_of(std::uint32_t qpn) const {
    for (const auto& range : collective) {
      if (qpn - range.first_qpn < range.count) return range;
    }
    return {0, formats::regs::kQps, arrays};
  }
  SendWork decode_send(ChipRules::Raw entry, const Queue& queue, std::uint32_t index) const {
    return rules.decode_send(entry, queue, index);
  }
  auto encode_cqe(const Completion& done, Time /*at*/) const { return rules.encode_cqe(done); }
  // A Gaudi writes a completion whatever has become of its QP.
  static bool orphaned(const Completion& /*completion*/) { return false; }

  const ChipRules& rules;
  formats::regs::WqArrays arrays{};
  std::array<formats::regs::CollectiveWqArrays, formats::regs::kCollectiveWqArrays.count>
      collective{};
};

}  // namespace hblsim::gaudi
