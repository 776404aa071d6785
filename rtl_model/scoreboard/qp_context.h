// What a cache of contexts owes, whatever its size or policy: each answer is the context as it was
// last updated, and memory never goes back to an older one.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <unordered_map>

#include "rtl_model/scoreboard/expect.h"
#include "sim/core/fifo.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim::rtl {

template <class Context>
class ContextScoreboard {
 public:
  using Raw = typename Context::Raw;

  // `table` is the register with the contexts' bus address.
  ContextScoreboard(const SparseMemory& memory, const std::uint64_t& table)
      : memory_(memory), table_(table) {}

  std::uint64_t address(std::uint64_t qpn) const { return table_ + qpn * sizeof(Raw); }

  Raw current(std::uint32_t qpn) const {
    const auto found = unwritten_.find(qpn);
    return found != unwritten_.end() ? found->second[found->second.size() - 1] : stored(qpn);
  }

  void updated(std::uint32_t qpn, const Raw& raw) {
    Fifo<Raw>& versions = unwritten_[qpn];
    if (!versions.empty() && versions.back() == raw) return;
    if (versions.size() == kVersions) versions.pop();
    versions.push(raw);
  }

  // Before the memory changes.
  void check_write(std::uint64_t write_address, const Raw& data, std::uint64_t qp_count) {
    const std::uint64_t number = (write_address - table_) / sizeof(Raw);
    if (number >= qp_count || address(number) != write_address) {
      throw Difference{"mem_address_o", "that of a context in the table",
                       fmt::format("{:#x}", write_address)};
    }
    const auto qpn = static_cast<std::uint32_t>(number);
    if (const auto found = unwritten_.find(qpn); found != unwritten_.end()) {
      // A write that has waited in a queue may lag behind the updates.
      Fifo<Raw>& versions = found->second;
      for (std::size_t i = 0; i < versions.size(); ++i) {
        if (versions[i] != data) continue;
        for (std::size_t older = 0; older <= i; ++older) versions.pop();
        if (versions.empty()) unwritten_.erase(found);
        return;
      }
    }
    if (data != stored(qpn)) expect_bytes("mem_data_o", current(qpn), data);
  }

 private:
  static constexpr std::size_t kVersions = 32;

  Raw stored(std::uint32_t qpn) const {
    Raw raw;
    memory_.read(address(qpn), raw);
    return raw;
  }

  const SparseMemory& memory_;
  const std::uint64_t& table_;
  std::unordered_map<std::uint32_t, Fifo<Raw>> unwritten_;  // the oldest update first
};

}  // namespace hblsim::rtl
