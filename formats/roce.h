// The headers on the wire: their sizes, and which of them each standard opcode has.
#pragma once

#include <cstdint>

namespace hblsim::formats::roce {

inline constexpr std::uint32_t kEthernetBytes = 14;
inline constexpr std::uint32_t kIpv4Bytes = 20;
inline constexpr std::uint32_t kIpv6Bytes = 40;
inline constexpr std::uint32_t kUdpBytes = 8;
inline constexpr std::uint32_t kBthBytes = 12;
inline constexpr std::uint32_t kRethBytes = 16;
inline constexpr std::uint32_t kAethBytes = 4;
inline constexpr std::uint32_t kAtomicEthBytes = 28;
inline constexpr std::uint32_t kAtomicAckEthBytes = 8;
inline constexpr std::uint32_t kXrcEthBytes = 4;
inline constexpr std::uint32_t kDethBytes = 8;
inline constexpr std::uint32_t kImmediateBytes = 4;
inline constexpr std::uint32_t kIethBytes = 4;
inline constexpr std::uint32_t kIcrcBytes = 4;
inline constexpr std::uint32_t kFcsBytes = 4;
inline constexpr std::uint32_t kMinFrameBytes = 64;

// Where IEEE 802.1Qbb sends a pause frame.
inline constexpr std::uint64_t kPauseMac = 0x0180'C200'0001;

inline constexpr std::uint8_t kDefaultHopLimit = 64;
inline constexpr std::uint32_t kMulticastQpn = 0xFF'FFFF;

// Those of RFC 1112 and RFC 2464.
constexpr bool is_multicast_mac(std::uint64_t mac) {
  return mac >> 24 == 0x01'005E || mac >> 32 == 0x3333;
}
constexpr bool is_multicast_ipv4(std::uint32_t address) { return address >> 28 == 0xE; }
constexpr std::uint64_t multicast_mac(std::uint32_t ipv4) {
  return 0x0100'5E00'0000 | (ipv4 & 0x7F'FFFF);
}

// Gaudi's own.
inline constexpr std::uint32_t kSignalHeaderBytes = 8;
inline constexpr std::uint32_t kStrideHeaderBytes = 40;
inline constexpr std::uint32_t kCiHeaderBytes = 4;

// AETH syndromes. An ACK's low five bits are credits, and an RNR NAK's a timer code.
inline constexpr std::uint8_t kAckNoCredits = 0x1F;
inline constexpr std::uint8_t kRnrNak = 0x20;
inline constexpr std::uint8_t kSequenceNak = 0x60;
inline constexpr std::uint8_t kInvalidRequestNak = 0x61;
inline constexpr std::uint8_t kAccessNak = 0x62;
inline constexpr std::uint8_t kOperationNak = 0x63;

constexpr std::uint32_t rnr_delay_us(unsigned code) {
  if (code == 1) return 10;
  const unsigned n = code == 0 ? 32 : code;
  return (n % 2 == 0 ? 10U : 15U) << n / 2;
}
static_assert(rnr_delay_us(12) == 640 && rnr_delay_us(25) == 61440 && rnr_delay_us(0) == 655360);

enum class Service : std::uint8_t { kRc = 0x00, kUc = 0x20, kUd = 0x60, kXrc = 0xA0 };

// Each value is the operation's first opcode.
enum class Operation : std::uint8_t {
  kSend = 0x00,
  kWrite = 0x06,
  kRead = 0x0C,
  kReadResponse = 0x0D,
  kAck = 0x11,
  kAtomicAck = 0x12,
  kCompareSwap = 0x13,
  kFetchAdd = 0x14,
};

struct Opcode {
  Service service = Service::kRc;
  Operation operation = Operation::kSend;
  bool first = true;
  bool last = true;
  bool immediate = false;
  bool invalidate = false;  // only of a send's last packet

  constexpr bool is(Operation other) const { return operation == other; }
  constexpr bool is_atomic() const { return operation >= Operation::kCompareSwap; }
  constexpr bool is_request() const { return operation <= Operation::kRead || is_atomic(); }

  constexpr bool has_xrceth() const { return service == Service::kXrc && is_request(); }
  constexpr bool has_reth() const {
    return is(Operation::kRead) || (is(Operation::kWrite) && first);
  }
  constexpr bool has_aeth() const { return !is_request() && (first || last); }

  constexpr std::uint8_t code() const {
    unsigned place = 0;
    if (invalidate) {
      place = first ? 0x17 : 0x16;
    } else if (is(Operation::kSend) || is(Operation::kWrite)) {
      place = !last ? (first ? 0 : 1) : (first ? 4 : 2) + (immediate ? 1 : 0);
    } else if (is(Operation::kReadResponse)) {
      place = !last ? (first ? 0 : 1) : (first ? 3 : 2);
    }
    return static_cast<std::uint8_t>(static_cast<unsigned>(service) +
                                     static_cast<unsigned>(operation) + place);
  }

  constexpr std::uint32_t extension_bytes() const {
    return (has_xrceth() ? kXrcEthBytes : 0) + (service == Service::kUd ? kDethBytes : 0) +
           (has_reth() ? kRethBytes : 0) + (is_atomic() ? kAtomicEthBytes : 0) +
           (has_aeth() ? kAethBytes : 0) + (is(Operation::kAtomicAck) ? kAtomicAckEthBytes : 0) +
           (immediate ? kImmediateBytes : 0) + (invalidate ? kIethBytes : 0);
  }
};

// Tag matching's headers, which are the first bytes of a send's payload. Big-endian.
namespace tag_header {
inline constexpr std::uint32_t kBytes = 16;
inline constexpr std::uint32_t kWithRendezvousBytes = 32;
enum class Opcode : std::uint8_t { kNoTag = 0, kRendezvous = 1, kFin = 2, kEager = 3 };

struct Place {
  unsigned offset;
  unsigned bytes;
};
inline constexpr Place kOpcode{0, 1};
inline constexpr Place kAppContext{4, 4};
inline constexpr Place kTag{8, 8};
inline constexpr Place kAddress{16, 8};
inline constexpr Place kKey{24, 4};
inline constexpr Place kLength{28, 4};
}  // namespace tag_header

}  // namespace hblsim::formats::roce
