#include "sim/probes/frame_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "sim/probes/frame.h"
#include "sim/probes/frame_layout.h"

namespace hblsim {
namespace {

namespace roce = formats::roce;
using namespace frame;
using Raw = std::span<const std::uint8_t>;

constexpr std::size_t kIpEnd = roce::kEthernetBytes + roce::kIpv4Bytes;
constexpr std::size_t kIpv6End = roce::kEthernetBytes + roce::kIpv6Bytes;
constexpr std::size_t kMaxTunnelBytes = roce::kUdpBytes + sizeof(formats::regs::Encap::header);

template <class... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw std::invalid_argument(fmt::format(format, std::forward<Args>(args)...));
}

// Zero beyond the frame's end.
std::size_t word_at(Raw frame, std::size_t offset) {
  return offset + 2 > frame.size() ? 0 : frame[offset] << 8 | frame[offset + 1];
}

bool is_ipv6(Raw frame) { return word_at(frame, 12) == kIpv6EtherType; }

std::size_t datagram_end(Raw frame) {
  if (is_ipv6(frame)) return kIpv6End + word_at(frame, roce::kEthernetBytes + 4);
  return roce::kEthernetBytes + word_at(frame, roce::kEthernetBytes + 2);
}

// A tunnel does not say how long it is, but the UDP header after it says how much follows.
std::optional<std::size_t> find_udp(Raw frame) {
  if (is_ipv6(frame) && word_at(frame, roce::kEthernetBytes + 6) >> 8 == kUdpProtocol &&
      word_at(frame, kIpv6End + 2) == kRocePort)
    return kIpv6End;
  if (word_at(frame, 12) != kIpv4EtherType) return std::nullopt;
  for (std::size_t at = kIpEnd; at <= kIpEnd + kMaxTunnelBytes; ++at) {
    if (word_at(frame, at + 2) == kRocePort && at + word_at(frame, at + 4) == datagram_end(frame))
      return at;
  }
  return word_at(frame, kIpEnd + 2) == kRocePort ? std::optional(kIpEnd) : std::nullopt;
}

std::optional<roce::Opcode> standard_opcode(unsigned code) {
  using enum roce::Operation;
  const auto service = static_cast<roce::Service>(code & 0xE0);
  const bool reliable = service == roce::Service::kRc || service == roce::Service::kXrc;
  if (!reliable && service != roce::Service::kUc && service != roce::Service::kUd)
    return std::nullopt;
  for (const bool first : {false, true}) {
    const roce::Opcode invalidating{.service = service, .first = first, .invalidate = true};
    if (reliable && invalidating.code() == code) return invalidating;
  }
  for (const roce::Operation operation :
       {kSend, kWrite, kRead, kReadResponse, kAck, kAtomicAck, kCompareSwap, kFetchAdd}) {
    for (unsigned form = 0; form < 8; ++form) {
      const roce::Opcode opcode{service, operation, (form & 1) == 0, (form & 2) == 0, form >= 4};
      if (opcode.code() == code) return opcode;
    }
  }
  return std::nullopt;
}

class Decoder {
 public:
  explicit Decoder(Raw frame) : frame_(frame) {}

  PacketPtr decode(Dialect dialect) && {
    packet_->journey.built = kNever;
    take(packet_->destination_mac, 6);
    take(packet_->source_mac, 6);
    if (take(2) == kMacControlEtherType) {
      pause();
    } else {
      datagram(dialect);
    }
    return std::move(packet_);
  }

 private:
  Raw take_bytes(std::size_t count) {
    require(count <= frame_.size() - at_, "the frame ends within its headers, after {} bytes",
            frame_.size());
    return frame_.subspan(std::exchange(at_, at_ + count), count);
  }
  // Big-endian.
  std::uint64_t take(unsigned width_bytes) {
    std::uint64_t value = 0;
    for (const std::uint8_t byte : take_bytes(width_bytes)) value = value << 8 | byte;
    return value;
  }
  template <class T>
  void take(T& into, unsigned width_bytes) {
    into = static_cast<T>(take(width_bytes));
  }

  // IEEE 802.3x, or 802.1Qbb.
  void pause() {
    packet_->kind = PacketKind::kPause;
    const std::uint64_t opcode = take(2);
    require(opcode == 0x0001 || opcode == 0x0101, "MAC control opcode {:#06x} is not a pause",
            opcode);
    if (opcode == 0x0101) take(packet_->pause_classes, 2);
    packet_->pause_on = std::ranges::any_of(take_bytes(opcode == 0x0101 ? 16 : 2), std::identity{});
  }

  void datagram(Dialect dialect) {
    const std::optional<std::size_t> udp = find_udp(frame_);
    require(udp.has_value(), "the frame is not IPv4 or IPv6 with UDP to port {}", kRocePort);
    const std::size_t end = datagram_end(frame_);
    require(end <= frame_.size(), "the IP length asks for {} bytes of frame, and there are {}", end,
            frame_.size());
    frame_ = frame_.first(end);
    if (is_ipv6(frame_)) {
      require(dialect == Dialect::kStandard,
              "the frame is not IPv4, which is all that a Gaudi has");
      ipv6();
    } else if (const std::uint64_t protocol = ipv4(); *udp != kIpEnd) {
      tunnel(protocol, *udp);
    }
    packet_->source_qpn = take(2) & 0x3FFF;
    take(2);
    const std::uint64_t udp_bytes = take(2);
    require(udp_bytes == end - *udp, "the UDP length is {}, and the IP length leaves {}", udp_bytes,
            end - *udp);
    take(2);

    const auto opcode = static_cast<unsigned>(take(1));
    const std::uint64_t second = take(1);
    take(3);  // P_Key, and a reserved byte
    take(packet_->destination_qpn, 3);
    const std::uint64_t flags = take(1);
    take(packet_->psn, 3);
    packet_->ack_request = (flags & kAckRequestFlag) != 0;
    packet_->standard.solicited = (second & kSolicitedFlag) != 0;
    if (dialect == Dialect::kStandard) {
      standard_extensions(opcode);
    } else {
      extensions(opcode, flags);
    }
    payload(second >> 4 & 3);

    const Raw covered = frame_.first(end - roce::kIcrcBytes).subspan(roce::kEthernetBytes);
    const std::uint32_t wanted = icrc(covered, *udp + roce::kUdpBytes - roce::kEthernetBytes);
    const auto given = formats::get<std::uint32_t>(frame_.last(roce::kIcrcBytes), {0, 32});
    require(given == wanted, "the ICRC is {:#010x}, and should be {:#010x}", given, wanted);
  }

  void traffic_class(std::uint64_t byte) {
    packet_->dscp = static_cast<std::uint8_t>(byte >> 2);
    packet_->ecn_capable = (byte & 3) != 0;
    packet_->ecn_marked = (byte & 3) == 3;
  }

  void ipv6() {
    const std::uint64_t first = take(4);
    require(first >> 28 == 6, "the IPv6 header has version {}", first >> 28);
    traffic_class(first >> 20 & 0xFF);
    take(3);  // length, next header
    take(packet_->hop_limit, 1);
    const formats::ip::Kind source = ipv6_address(packet_->source_mac, packet_->source_ip);
    packet_->ip_kinds = formats::ip::Kinds::of(
        source, ipv6_address(packet_->destination_mac, packet_->destination_ip));
  }

  formats::ip::Kind ipv6_address(std::uint64_t mac, std::uint32_t& ipv4) {
    namespace ip = formats::ip;
    const std::uint64_t high = take(8);
    const std::uint64_t low = take(8);
    const ip::Address address = ip::from_halves(high, low);
    const ip::Kind kind = ip::kind_of(address);
    if (kind == ip::Kind::kGlobal) ipv4 = static_cast<std::uint32_t>(low);
    require(kind != ip::Kind::kIpv4 && address == ip::address(kind, mac, ipv4),
            "an IPv6 address is neither in 2001:2::/96 nor the link-local one of its MAC address");
    return kind;
  }

  // Returns the protocol.
  std::uint64_t ipv4() {
    const std::uint64_t first = take(1);
    require(first == 0x45, "the IPv4 header starts with {:#04x}, not 0x45", first);
    traffic_class(take(1));
    take(6);  // length, identification, fragment
    take(packet_->hop_limit, 1);
    const std::uint64_t protocol = take(1);
    take(2);
    take(packet_->source_ip, 4);
    take(packet_->destination_ip, 4);
    std::size_t sum = 0;
    for (std::size_t i = roce::kEthernetBytes; i < kIpEnd; i += 2) sum += word_at(frame_, i);
    require(sum % 0xFFFF == 0, "the IPv4 header's checksum is wrong");
    return protocol;
  }

  void tunnel(std::uint64_t protocol, std::size_t end) {
    formats::regs::Encap& encap = packet_->encap.emplace();
    if (protocol == kUdpProtocol && end - at_ >= roce::kUdpBytes) {
      encap.udp_port = word_at(take_bytes(roce::kUdpBytes), 2);
    } else {
      encap.ip_protocol = protocol;
    }
    encap.header_bytes = end - at_;
    require(encap.header_bytes <= encap.header.size(), "the tunnel's header has {} bytes",
            encap.header_bytes);
    std::ranges::copy(take_bytes(encap.header_bytes), encap.header.begin());
  }

  void standard_extensions(unsigned code) {
    if (code == static_cast<unsigned>(PacketKind::kCnp)) {
      packet_->kind = PacketKind::kCnp;
      take_bytes(kCnpReservedBytes);
      return;
    }
    const std::optional<roce::Opcode> known = standard_opcode(code);
    require(known.has_value(), "BTH opcode {:#04x} is not one that hblsim has", code);
    packet_->kind = PacketKind::kStandard;
    StandardHeaders& headers = packet_->standard;
    const roce::Opcode opcode = headers.opcode = known.value_or(roce::Opcode{});
    if (opcode.has_xrceth()) take(headers.srq, 4);
    if (opcode.service == roce::Service::kUd) {
      take(headers.qkey, 4);
      packet_->source_qpn = take(4) & 0xFF'FFFF;
    }
    if (opcode.has_reth() || opcode.is_atomic()) {
      take(packet_->address, 8);
      take(packet_->key, 4);
    }
    if (opcode.has_reth()) take(packet_->message_bytes, 4);
    if (opcode.has_aeth()) {
      take(packet_->syndrome, 1);
      take(headers.msn, 3);
    }
    if (opcode.is_atomic() || opcode.is(roce::Operation::kAtomicAck)) take(headers.atomic_value, 8);
    if (opcode.is_atomic()) take(headers.compare, 8);
    if (opcode.invalidate) take(packet_->key, 4);
    if (opcode.immediate) {
      headers.immediate = formats::get<std::uint32_t>(take_bytes(roce::kImmediateBytes), {0, 32});
    }
  }

  void extensions(unsigned code, std::uint64_t flags) {
    using enum PacketKind;
    const PacketKind kind = packet_->kind = static_cast<PacketKind>(code);
    constexpr std::array kKinds{
        kWrite, kAck, kAtomicAck, kFetchAdd, kStrideWrite, kReadRendezvous, kWriteRendezvous};
    require(std::ranges::count(kKinds, kind) != 0, "BTH opcode {:#04x} is not one of a Gaudi's",
            code);
    if (packet_->is_request()) {
      take(packet_->address, 8);
      take(packet_->key, 4);
      if ((flags & kReductionFlag) != 0) reduction();
    } else {
      take(packet_->syndrome, 1);
      take(packet_->ecn_count, 3);
    }
    if (kind == kFetchAdd || kind == kAtomicAck) {
      take(packet_->atomic_value, 8);
      if (packet_->is_request()) take(8);  // the compare operand
    } else if (packet_->is_request()) {
      take(packet_->message_bytes, 4);
    }
    if ((flags & kSignalFlag) != 0) {
      RemoteSignal& signal = packet_->signal.emplace();
      take(signal.word, 4);
      take(signal.tag, 4);
    }
    if (kind == kStrideWrite) stride();
    if ((flags & kConsumerIndexFlag) != 0) take(packet_->consumer_index.emplace(), 4);
  }

  void reduction() {
    using namespace formats::reduction;
    const std::uint64_t word = packet_->address;
    packet_->address = formats::get(word, kReducedAddress);
    packet_->reduction = {static_cast<Type>(formats::get(word, kReductionType)),
                          static_cast<Operation>(formats::get(word, kReductionOperation)),
                          static_cast<Rounding>(formats::get(word, kReductionRounding))};
  }

  void stride() {
    StrideShape& shape = packet_->stride;
    for (std::uint32_t& step : shape.strides) take(step, 4);
    for (std::uint16_t& count : shape.counts) take(count, 2);
    take(shape.run_bytes, 4);
    std::uint64_t offset = 0;
    std::uint64_t weight = std::max(shape.run_bytes, 1U);
    for (const std::uint16_t count : shape.counts) {
      offset += take(2) * weight;
      weight *= std::max<unsigned>(count, 1);
    }
    packet_->stride_offset = static_cast<std::uint32_t>(offset + take(4));
  }

  void payload(std::size_t pad_bytes) {
    const std::size_t rest = frame_.size() - at_;
    require(rest >= pad_bytes + roce::kIcrcBytes && rest % 4 == 0,
            "{} bytes follow the headers, which is not payload, {} of pad and an ICRC in whole "
            "words",
            rest, pad_bytes);
    const std::size_t bytes = rest - pad_bytes - roce::kIcrcBytes;
    require(bytes <= kMaxPayloadBytes, "the payload has {} bytes, and the most is {}", bytes,
            kMaxPayloadBytes);
    packet_->payload_bytes = static_cast<std::uint32_t>(bytes);
    std::ranges::copy(take_bytes(bytes), packet_->buffer.begin());
  }

  Raw frame_;
  std::size_t at_ = 0;
  PacketPtr packet_ = make_packet();
};

}  // namespace

PacketPtr decode_frame(std::span<const std::uint8_t> frame, Dialect dialect) {
  return Decoder(frame).decode(dialect);
}

PacketPtr decode_frame(std::span<const std::uint8_t> frame, const ChipFacts& chip) {
  PacketPtr packet =
      decode_frame(frame, chip.chip == Chip::kNext ? Dialect::kStandard : Dialect::kGaudi);
  if (!packet->reduction) return packet;
  constexpr unsigned kBits = kReducedAddress.width;
  constexpr std::uint64_t kHostTop = 0xFFF0'0000'0000'0000;
  const std::uint64_t on_device = chip.device_virtual.base >> kBits << kBits | packet->address;
  const bool exists = chip.device_virtual.contains(on_device) || chip.sram.contains(on_device) ||
                      chip.hbm.contains(on_device);
  packet->address = exists ? on_device : kHostTop | packet->address;
  return packet;
}

bool is_roce_or_pause(std::span<const std::uint8_t> frame) {
  return word_at(frame, 12) == kMacControlEtherType || find_udp(frame).has_value();
}

}  // namespace hblsim
