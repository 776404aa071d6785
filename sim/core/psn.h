// Packet sequence numbers, which wrap at 2^24.
#pragma once

#include <cstdint>

namespace hblsim::psn {

inline constexpr std::uint32_t kMask = 0xFF'FFFF;
// The half of the ring behind a PSN counts as its past.
inline constexpr std::uint32_t kHalf = 0x80'0000;

constexpr std::uint32_t add(std::uint32_t psn, std::uint32_t count) {
  return (psn + count) & kMask;
}
constexpr std::uint32_t previous(std::uint32_t psn) { return (psn - 1) & kMask; }
constexpr std::uint32_t distance(std::uint32_t from, std::uint32_t to) {
  return (to - from) & kMask;
}
constexpr bool before(std::uint32_t a, std::uint32_t b) { return distance(b, a) >= kHalf; }

static_assert(before(kMask, 0) && !before(0, kMask) && !before(7, 7));

}  // namespace hblsim::psn
