// A frame on a link, as decoded fields. Its bytes are built only for capture.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "formats/ip.h"
#include "formats/registers.h"
#include "formats/roce.h"
#include "formats/wqe.h"
#include "sim/core/packet_trace.h"
#include "sim/core/payload.h"
#include "sim/core/time.h"

namespace hblsim {

// Where a QP's packets go.
struct Route {
  std::uint64_t mac = 0;
  std::uint32_t ip = 0;
  std::uint32_t qpn = 0;
  std::uint8_t encap_id = 0;
  bool encap = false;
  std::uint8_t priority = 0;  // on a Gaudi
  bool loopback = false;
  std::uint8_t dscp = 0;  // on next
  std::uint8_t hop_limit = formats::roce::kDefaultHopLimit;
  formats::ip::Kinds ip_kinds{};
};

// The values are BTH opcodes, but for the last two.
enum class PacketKind : std::uint8_t {
  kWrite = 0x0A,
  kAck = 0x11,
  kAtomicAck = 0x12,
  kFetchAdd = 0x14,
  kStrideWrite = 0x1A,
  kWriteRendezvous = 0x1B,
  kReadRendezvous = 0x1C,
  kCnp = 0x81,       // congestion notification
  kStandard = 0xFE,  // plain RoCE v2, as `next` speaks it: see StandardHeaders
  kPause = 0xFF,
};

// PFC's classes, as the bits of a pause frame.
inline constexpr unsigned kClasses = 8;
inline constexpr std::uint8_t kAllClasses = 0xFF;

// AETH syndromes.
inline constexpr std::uint8_t kAckSyndrome = formats::roce::kAckNoCredits;
inline constexpr std::uint8_t kSequenceNak = formats::roce::kSequenceNak;

struct Reduction {
  formats::reduction::Type type;
  formats::reduction::Operation operation;
  formats::reduction::Rounding rounding;
};

// Runs of `run_bytes` at sum(index[k] * strides[k]), index 0 fastest.
struct StrideShape {
  std::array<std::uint32_t, 4> strides;
  std::array<std::uint16_t, 4> counts;
  std::uint32_t run_bytes;
};

// What the last packet of a message asks the responder to signal: the "SOB header".
struct RemoteSignal {
  std::uint32_t word;  // the SWQE's last word
  std::uint32_t tag;
};

// A standard packet's RETH is PacketHeader's address, key and message_bytes, and its IETH
// is the key.
struct StandardHeaders {
  formats::roce::Opcode opcode;
  bool solicited = false;
  std::uint32_t immediate = 0;  // its bytes in memory order
  std::uint32_t srq = 0;
  std::uint32_t qkey = 0;
  std::uint32_t msn = 0;
  std::uint64_t compare = 0;
  std::uint64_t atomic_value = 0;  // the swap or add operand, or in an answer the old value
};

struct PacketHeader {
  PacketKind kind = PacketKind::kWrite;

  std::uint64_t destination_mac = 0;
  std::uint64_t source_mac = 0;
  std::uint32_t destination_ip = 0;
  std::uint32_t source_ip = 0;
  std::uint8_t priority = 0;
  std::uint8_t dscp = 0;
  bool loopback = false;  // it goes straight back into the port that sends it
  bool ecn_capable = false;
  bool ecn_marked = false;
  bool corrupted = false;  // its FCS is wrong
  std::optional<formats::regs::Encap> encap;

  std::uint32_t destination_qpn = 0;
  std::uint32_t source_qpn = 0;  // not on the wire; it picks the UDP source port
  std::uint32_t psn = 0;
  bool ack_request = false;

  // Requests. A write's address is that of its own first byte; a stride write's is the walk's base,
  // and a rendezvous request's is the number of the peer's entry to fill.
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t message_bytes = 0;
  std::optional<Reduction> reduction;
  std::optional<RemoteSignal> signal;
  StrideShape stride{};             // kStrideWrite only
  std::uint32_t stride_offset = 0;  // bytes of the walk before this packet
  std::uint32_t atomic_value = 0;   // kFetchAdd: the operand; kAtomicAck: the old value

  // Acknowledgements. An ACK names the last PSN received, a NAK the one expected.
  std::uint8_t syndrome = kAckSyndrome;
  std::uint8_t ecn_count = 0;
  std::optional<std::uint32_t> consumer_index;  // the "CI header" of a rendezvous

  StandardHeaders standard;

  bool pause_on = false;  // kPause: stop until a frame with this clear

  std::uint32_t payload_bytes = 0;
  PacketTrace journey;

  std::uint8_t pause_classes = kAllClasses;  // kPause: those that it speaks of
  std::uint8_t hop_limit = formats::roce::kDefaultHopLimit;
  formats::ip::Kinds ip_kinds{};  // IPv6 addresses follow from the MAC and IPv4 ones

  formats::ip::Address source_address() const {
    return formats::ip::address(ip_kinds.source(), source_mac, source_ip);
  }
  formats::ip::Address destination_address() const {
    return formats::ip::address(ip_kinds.destination(), destination_mac, destination_ip);
  }
  std::uint32_t ip_header_bytes() const {
    return ip_kinds.is_ipv6() ? formats::roce::kIpv6Bytes : formats::roce::kIpv4Bytes;
  }
  unsigned traffic_class() const { return dscp / kClasses; }
  std::uint16_t udp_source_port() const {
    return static_cast<std::uint16_t>(0xC000 | (source_qpn & 0x3FFF));
  }
  bool is_request() const {
    if (kind == PacketKind::kStandard) return standard.opcode.is_request();
    return kind != PacketKind::kAck && kind != PacketKind::kAtomicAck && kind != PacketKind::kCnp &&
           kind != PacketKind::kPause;
  }
  // Anything but an acknowledgement or a pause.
  bool carries_data() const {
    return is_request() || standard.opcode.is(formats::roce::Operation::kReadResponse);
  }
  // From the destination address through the FCS.
  std::uint32_t frame_bytes() const {
    namespace roce = formats::roce;
    if (kind == PacketKind::kPause) return roce::kMinFrameBytes;
    std::uint32_t bytes = roce::kEthernetBytes + ip_header_bytes() + roce::kUdpBytes +
                          roce::kBthBytes + extension_bytes() + (payload_bytes + 3) / 4 * 4 +
                          roce::kIcrcBytes + roce::kFcsBytes;
    if (encap) {
      bytes += static_cast<std::uint32_t>(encap->header_bytes);
      if (encap->udp_port != 0) bytes += roce::kUdpBytes;
    }
    return std::max(bytes, roce::kMinFrameBytes);
  }
  // With the preamble and the gap.
  std::uint32_t wire_bytes() const { return frame_bytes() + kGapBytes; }
  static constexpr std::uint32_t kGapBytes = 20;

 private:
  std::uint32_t extension_bytes() const {
    namespace roce = formats::roce;
    const std::uint32_t optional =
        (signal ? roce::kSignalHeaderBytes : 0) + (consumer_index ? roce::kCiHeaderBytes : 0);
    if (kind == PacketKind::kWrite) [[likely]]
      return optional + roce::kRethBytes;
    switch (kind) {
      case PacketKind::kStandard:
        return standard.opcode.extension_bytes();
      case PacketKind::kAck:
        return optional + roce::kAethBytes;
      case PacketKind::kAtomicAck:
        return optional + roce::kAethBytes + roce::kAtomicAckEthBytes;
      case PacketKind::kFetchAdd:
        return optional + roce::kAtomicEthBytes;
      case PacketKind::kStrideWrite:
        return optional + roce::kRethBytes + roce::kStrideHeaderBytes;
      default:
        return optional + roce::kRethBytes;
    }
  }
};

struct Packet : PacketHeader {
  std::span<std::uint8_t> payload() { return {buffer.data(), payload_bytes}; }
  std::span<const std::uint8_t> payload() const { return {buffer.data(), payload_bytes}; }
  PayloadPart whole_payload() { return {buffer, 0, payload_bytes}; }

  Payload buffer;
};

// Packets are recycled, so the fast path allocates nothing.
struct PacketRecycler {
  void operator()(Packet* packet) const;
};
using PacketPtr = std::unique_ptr<Packet, PacketRecycler>;

PacketPtr make_packet();
PacketPtr clone(const Packet& packet);

// One end of a cable.
class FrameSink {
 public:
  virtual ~FrameSink() = default;
  // The frame's last bit passes this point at `at`, which is now or later.
  virtual void receive(PacketPtr packet, Time at) = 0;
  // The sender joins or leaves a multicast group. This stands for IGMP, but takes no time and is
  // never lost.
  virtual void set_membership(std::uint64_t /*mac*/, bool /*member*/) {}
};

}  // namespace hblsim
