#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "sim/config/chip.h"

namespace hblsim::kernel {

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

// The free parts of an address range.
class RangeAllocator {
 public:
  struct Request {
    std::uint64_t bytes;
    std::uint64_t alignment = 1;  // of the low 48 bits; it need not be a power of two
    std::uint64_t hint = 0;
  };

  // `reserved` is given out only to a request with a hint.
  explicit RangeAllocator(AddressRange range, AddressRange reserved = {});

  // The compute driver's rule: the hint if it can be had, else the smallest block that fits.
  std::optional<std::uint64_t> take(Request request);
  std::optional<std::uint64_t> take_lowest(std::uint64_t bytes);
  void give_back(AddressRange range);

  std::uint64_t free_bytes() const { return free_bytes_; }

 private:
  void carve(AddressRange range);

  AddressRange reserved_;
  std::map<std::uint64_t, std::uint64_t> free_;  // start to end
  std::uint64_t free_bytes_ = 0;
};

}  // namespace hblsim::kernel
