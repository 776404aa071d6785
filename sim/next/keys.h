#pragma once

#include <cstdint>
#include <optional>

#include "sim/core/cache.h"
#include "sim/next/qp.h"
#include "sim/port/port_services.h"

namespace hblsim::next {

// The card's memory regions: a table in HBM, behind a cache.
class Keys {
 public:
  explicit Keys(const nic::CardServices& card);

  void place(const hw::regs::KeyTable& table) { table_ = table; }
  void configure(const hw::regs::KeySetup& setup);

  struct Access {
    std::uint32_t key;
    std::uint32_t asid;
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint64_t rights;  // all of them are needed; none for a local read
  };
  // Where the bytes lie, if the key allows the access. Moves `at` to the end of the lookup.
  std::optional<VirtualAddress> check(const Access& access, Time& at,
                                      formats::regs::PortCounters& counters);

 private:
  std::uint64_t entry_address(std::uint64_t index) const {
    return table_.address + index * hw::regs::kKeyEntryBytes;
  }

  const nic::CardServices& card_;
  hw::regs::KeyTable table_{};
  Cache<hw::regs::KeySetup> cache_;
};

}  // namespace hblsim::next
