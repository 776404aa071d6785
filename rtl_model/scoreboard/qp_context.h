// What a cache of contexts owes, whatever its size or policy: each answer, and each write-back, is
// the context as it was last updated.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "rtl_model/scoreboard/expect.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim::rtl {

template <class Context>
class ContextScoreboard {
 public:
  using Raw = typename Context::Raw;

  // `table` is the register with the contexts' bus address.
  ContextScoreboard(const SparseMemory& memory, const std::uint64_t& table)
      : memory_(memory), table_(table) {}

  Raw current(std::uint32_t qpn) const {
    if (const auto found = cached_.find(qpn); found != cached_.end()) return found->second;
    Raw raw;
    memory_.read(address(qpn), raw);
    return raw;
  }

  void updated(std::uint32_t qpn, const Raw& raw) { cached_[qpn] = raw; }

  void check_read(std::uint32_t qpn, std::uint64_t read_address) {
    expect("mem_address_o", address(qpn), read_address);
    updated(qpn, current(qpn));
  }

  // Before the memory changes.
  void check_write(std::uint64_t write_address, const Raw& data) {
    const auto qpn = static_cast<std::uint32_t>((write_address - table_) / sizeof(Raw));
    expect("mem_address_o", address(qpn), write_address);
    expect_bytes("mem_data_o", current(qpn), data);
    cached_.erase(qpn);
  }

 private:
  std::uint64_t address(std::uint64_t qpn) const { return table_ + qpn * sizeof(Raw); }

  const SparseMemory& memory_;
  const std::uint64_t& table_;
  std::unordered_map<std::uint32_t, Raw> cached_;
};

}  // namespace hblsim::rtl
