#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "formats/registers.h"

namespace hblsim {

struct PortAddress {
  unsigned port;
  std::uint64_t offset;  // in its window
};

inline std::optional<PortAddress> port_address(std::uint64_t address) {
  namespace regs = formats::regs;
  const std::uint64_t within = address - regs::port_window(0);
  if (within >= regs::kPorts * regs::kPortWindowBytes) return std::nullopt;
  return PortAddress{static_cast<unsigned>(within / regs::kPortWindowBytes),
                     within % regs::kPortWindowBytes};
}

// If the write is exactly one of `block`'s elements, calls apply(value, index) and returns true.
template <class T, class Apply>
bool decode_write(formats::regs::Block<T> block, std::uint64_t offset,
                  std::span<const std::uint8_t> data, Apply apply) {
  const std::uint64_t within = offset - block.offset;
  if (data.size() != sizeof(T) || within % sizeof(T) != 0 || within / sizeof(T) >= block.count) {
    return false;
  }
  T value;
  std::memcpy(static_cast<void*>(&value), data.data(), sizeof(T));
  apply(value, static_cast<unsigned>(within / sizeof(T)));
  return true;
}

// If the read lies within `block`, which holds `value`, serves it and returns true.
template <class T>
bool decode_read(formats::regs::Block<T> block, const T& value, std::uint64_t offset,
                 std::span<std::uint8_t> into) {
  const std::uint64_t within = offset - block.offset;
  if (within >= sizeof(T) || into.size() > sizeof(T) - within) return false;
  std::memcpy(into.data(), formats::bytes_of(value).data() + within, into.size());
  return true;
}

}  // namespace hblsim
