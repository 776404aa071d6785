#pragma once

#include <cstdint>
#include <set>

#include "sim/gaudi/completions.h"

namespace hblsim::gaudi {

// Tells producers on the device when some work queue of the port is nearly full.
class BackPressure {
 public:
  BackPressure(const ChipRules& rules, Completions& completions)
      : rules_(rules), completions_(completions) {}

  void configure(const formats::regs::BackPressure& setup) { setup_ = setup; }
  void configure(const formats::regs::BackPressureMargins& margins) { margins_ = margins; }

  // After the QP's producer or consumer index has moved, or its context was rewritten.
  void update(const RequesterContext& qp, std::uint32_t qpn, Time at) {
    if (!qp.back_pressure && pressing_.empty()) return;
    const bool was_on = !pressing_.empty();
    const bool watched = qp.valid && qp.back_pressure;
    const std::uint32_t entries = rules_.ring(qp).distance(qp.ci, qp.local_pi);
    const std::uint64_t free = qp.last_index + 1 - entries;
    const bool by_margins = margins_.lower_at_free_entries != 0;
    const bool high =
        by_margins ? free <= margins_.raise_at_free_entries : entries >= setup_.upper_entries;
    const bool low =
        by_margins ? free >= margins_.lower_at_free_entries : entries < setup_.lower_entries;
    if (watched && high) {
      pressing_.insert(qpn);
    } else if (!watched || low) {
      pressing_.erase(qpn);
    }
    if (was_on != pressing_.empty()) return;
    for (const std::uint64_t address : setup_.addresses) {
      if (address == 0) continue;
      completions_.write_sync_object({static_cast<std::uint32_t>(address), was_on ? 0 : kUserQpBit},
                                     at);
    }
  }

 private:
  static constexpr std::uint32_t kUserQpBit = 1U << 3;

  const ChipRules& rules_;
  Completions& completions_;
  formats::regs::BackPressure setup_{};
  formats::regs::BackPressureMargins margins_{};
  std::set<std::uint32_t> pressing_;
};

}  // namespace hblsim::gaudi
