// The addresses of a port of `next`, which all follow from its MAC and IPv4 addresses.
#pragma once

#include <array>
#include <cstdint>

namespace hblsim::formats::ip {

// IPv4 is mapped into IPv6, as in a GID.
using Address = std::array<std::uint8_t, 16>;

// In the order of the port's GIDs.
enum class Kind : std::uint8_t { kIpv4, kGlobal, kLinkLocal };
inline constexpr unsigned kKinds = 3;

// Those of a packet's two addresses, in one byte. With any but two of IPv4, it is an IPv6 packet.
struct Kinds {
  static constexpr Kinds of(Kind source, Kind destination) {
    return {static_cast<std::uint8_t>(static_cast<unsigned>(source) << 2 |
                                      static_cast<unsigned>(destination))};
  }
  constexpr Kind source() const { return static_cast<Kind>(bits >> 2 & 3); }
  constexpr Kind destination() const { return static_cast<Kind>(bits & 3); }
  constexpr bool is_ipv6() const { return (bits & 0xF) != 0; }

  std::uint8_t bits;
};

constexpr Address from_halves(std::uint64_t high, std::uint64_t low) {
  Address address{};
  for (unsigned i = 0; i < 8; ++i) {
    address[7 - i] = static_cast<std::uint8_t>(high >> 8 * i);
    address[15 - i] = static_cast<std::uint8_t>(low >> 8 * i);
  }
  return address;
}

constexpr std::uint64_t modified_eui64(std::uint64_t mac) {
  const std::uint64_t flipped = mac ^ 0x0200'0000'0000;
  return flipped >> 24 << 40 | 0xFF'FE00'0000 | (mac & 0xFF'FFFF);
}

// The global prefix is the one that RFC 5180 keeps for benchmarks.
constexpr Address address(Kind kind, std::uint64_t mac, std::uint32_t ipv4) {
  if (kind == Kind::kIpv4) return from_halves(0, 0xFFFF'0000'0000 | ipv4);
  if (kind == Kind::kGlobal) return from_halves(0x2001'0002'0000'0000, ipv4);
  return from_halves(0xFE80'0000'0000'0000, modified_eui64(mac));
}

constexpr Kind kind_of(const Address& address) {
  return address[0] == 0 ? Kind::kIpv4 : address[0] == 0xFE ? Kind::kLinkLocal : Kind::kGlobal;
}

}  // namespace hblsim::formats::ip
