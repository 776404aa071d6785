// Where a card sits, and the network addresses that follow from that.
#pragma once

#include <cstdint>

namespace hblsim {

inline constexpr unsigned kMaxCards = 1024;
inline constexpr std::uint64_t kBroadcastMac = 0xFFFF'FFFF'FFFF;
inline constexpr std::uint64_t kSwitchMac = 0x0200'00FF'0000;

struct Site {
  unsigned card;                 // the N of hbl_N and accelN, unique in a run
  unsigned module_id;            // position in its server
  std::uint32_t external_ports;  // one bit per hardware port

  constexpr bool external(unsigned port) const { return (external_ports >> port & 1) != 0; }
};

// A locally administered address, 02:00:00:card:card:port.
constexpr std::uint64_t port_mac(unsigned card, unsigned port) {
  return 0x0200'0000'0000 | card << 8 | port;
}

// 198.18.card.(port + 1), in 198.18/15, which is kept for benchmarks. It exists only inside the
// model. Cards from 512 on start again, in the upper half of the last byte.
constexpr std::uint32_t port_ipv4(unsigned card, unsigned port) {
  return 0xC612'0000 | card % 512 << 8 | card / 512 << 7 | (port + 1);
}

}  // namespace hblsim
