#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/core/cache.h"
#include "sim/next/qp.h"
#include "sim/port/port_services.h"

namespace hblsim::next {

// The card's memory regions and windows: a table in HBM, behind a cache.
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
    std::uint64_t rights;   // all of them are needed; none for a local read
    std::uint32_t qpn = 0;  // that a remote access comes through
  };
  // Where the bytes lie, if the key allows the access. Moves `at` to the end of the lookup.
  std::optional<VirtualAddress> check(const Access& access, Time& at,
                                      formats::regs::PortCounters& counters);
  std::string_view why_refused(const Access& access) const {
    return refusal(peek(access.key), access);
  }

  // These two return why they refuse, or nothing. They too move `at` on.
  std::string_view bind(const hw::SendWqe& request, std::uint32_t asid, std::uint32_t qpn, Time& at,
                        formats::regs::PortCounters& counters);
  // A peer can invalidate only through the window's own QP.
  std::string_view invalidate(std::uint32_t key, std::uint32_t asid,
                              std::optional<std::uint32_t> through_qpn, Time& at,
                              formats::regs::PortCounters& counters);

  std::uint32_t bound_windows(std::uint32_t region_key) const;

 private:
  struct Entry : hw::regs::KeySetup {
    bool is_window() const {
      return valid == hw::regs::key_kind::kWindow1 || valid == hw::regs::key_kind::kWindow2;
    }
    bool covers(std::uint64_t first, std::uint64_t count) const {
      return first - start <= bytes && count <= bytes - (first - start);
    }

    std::uint32_t link = 0;  // a bound window's region, by its key; a region's count of those
    std::uint32_t qpn = 0;   // that bound a window
  };
  static_assert(sizeof(Entry) == hw::regs::kKeyEntryBytes);

  static std::string_view refusal(const Entry& entry, const Access& access);
  // The entry that a key picks; an invalid one if that is outside the table.
  Entry look_up(std::uint64_t key, Time& at, formats::regs::PortCounters& counters);
  Entry peek(std::uint64_t key) const;
  void store(const Entry& entry);
  void unbind(Entry& window);
  std::uint64_t entry_address(std::uint64_t index) const {
    return table_.address + index * hw::regs::kKeyEntryBytes;
  }

  const nic::CardServices& card_;
  hw::regs::KeyTable table_{};
  Cache<Entry> cache_;
};

}  // namespace hblsim::next
