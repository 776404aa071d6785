#include "sim/probes/frame.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <utility>

#include "formats/roce.h"
#include "sim/probes/frame_layout.h"

namespace hblsim {
namespace {

namespace roce = formats::roce;
using namespace frame;

class Encoder {
 public:
  explicit Encoder(const Packet& packet) : packet_(packet) { bytes_.reserve(packet.frame_bytes()); }

  std::vector<std::uint8_t> encode() && {
    if (packet_.kind == PacketKind::kPause) {
      pause();
    } else {
      datagram();
    }
    bytes_.resize(std::max<std::size_t>(bytes_.size(), roce::kMinFrameBytes - roce::kFcsBytes));
    return std::move(bytes_);
  }

 private:
  // Big-endian.
  void put(std::uint64_t value, unsigned width_bytes) {
    while (width_bytes-- > 0) bytes_.push_back(static_cast<std::uint8_t>(value >> 8 * width_bytes));
  }
  void put(std::span<const std::uint8_t> data) {
    bytes_.insert(bytes_.end(), data.begin(), data.end());
  }
  void patch16(std::size_t offset, std::size_t value) {
    bytes_[offset] = static_cast<std::uint8_t>(value >> 8);
    bytes_[offset + 1] = static_cast<std::uint8_t>(value);
  }
  unsigned pad_bytes() const { return -packet_.payload_bytes % 4; }

  void ethernet(std::uint64_t destination, std::uint16_t type) {
    put(destination, 6);
    put(packet_.source_mac, 6);
    put(type, 2);
  }

  // IEEE 802.1Qbb.
  void pause() {
    ethernet(roce::kPauseMac, kMacControlEtherType);
    put(0x0101, 2);
    put(packet_.pause_classes, 2);
    for (unsigned i = 0; i < kClasses; ++i) {
      put(packet_.pause_on && (packet_.pause_classes >> i & 1) != 0 ? 0xFFFF : 0, 2);
    }
  }

  void datagram() {
    const auto& encap = packet_.encap;
    const bool over_ip = encap && encap->udp_port == 0;
    const bool is_ipv6 = packet_.ip_kinds.is_ipv6();
    ethernet(packet_.destination_mac, is_ipv6 ? kIpv6EtherType : kIpv4EtherType);
    is_ipv6 ? ipv6() : ipv4(over_ip ? encap->ip_protocol : kUdpProtocol);
    std::vector<std::size_t> udp_offsets;
    if (encap) {
      if (!over_ip) udp_offsets.push_back(udp(encap->udp_port));
      put(std::span(encap->header).first(encap->header_bytes));
    }
    udp_offsets.push_back(udp(kRocePort));
    const std::size_t bth_offset = bytes_.size();
    if (packet_.kind == PacketKind::kStandard) {
      bth(packet_.standard.opcode.code());
      standard_extensions();
    } else {
      bth(static_cast<unsigned>(packet_.kind));
      extensions();
    }
    put(packet_.payload());
    put(0, pad_bytes());

    const std::size_t end = bytes_.size() + roce::kIcrcBytes;
    for (const std::size_t offset : udp_offsets) patch16(offset + 4, end - offset);
    is_ipv6 ? finish_ipv6(end) : finish_ipv4(end);
    const std::uint32_t crc =
        icrc(std::span(bytes_).subspan(roce::kEthernetBytes), bth_offset - roce::kEthernetBytes);
    for (unsigned i = 0; i < roce::kIcrcBytes; ++i) put(crc >> 8 * i, 1);
  }

  unsigned traffic_class() const {
    return packet_.dscp << 2U | (packet_.ecn_marked ? 3 : packet_.ecn_capable ? 2 : 0);
  }

  void ipv6() {
    put(6U << 28 | traffic_class() << 20, 4);  // with no flow label
    put(0, 2);                                 // length
    put(kUdpProtocol, 1);
    put(packet_.hop_limit, 1);
    put(packet_.source_address());
    put(packet_.destination_address());
  }

  void finish_ipv6(std::size_t end) {
    patch16(roce::kEthernetBytes + 4, end - roce::kEthernetBytes - roce::kIpv6Bytes);
  }

  void ipv4(std::uint64_t protocol) {
    put(0x45, 1);
    put(traffic_class(), 1);
    put(0, 4);       // length, identification
    put(0x4000, 2);  // don't fragment
    put(packet_.hop_limit, 1);
    put(protocol, 1);
    put(0, 2);  // checksum
    put(packet_.source_ip, 4);
    put(packet_.destination_ip, 4);
  }

  void finish_ipv4(std::size_t end) {
    constexpr std::size_t kStart = roce::kEthernetBytes;
    patch16(kStart + 2, end - kStart);
    std::uint32_t sum = 0;
    for (std::size_t i = kStart; i < kStart + roce::kIpv4Bytes; i += 2) {
      sum += bytes_[i] << 8 | bytes_[i + 1];
    }
    while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
    patch16(kStart + 10, ~sum);
  }

  // Returns the header's offset. RoCE v2 sends no UDP checksum.
  std::size_t udp(std::uint64_t destination_port) {
    put(packet_.udp_source_port(), 2);
    put(destination_port, 2);
    put(0, 4);
    return bytes_.size() - roce::kUdpBytes;
  }

  void bth(unsigned opcode) {
    put(opcode, 1);
    put((packet_.standard.solicited ? kSolicitedFlag : 0) | pad_bytes() << 4, 1);
    put(0xFFFF, 2);  // P_Key
    put(packet_.kind == PacketKind::kCnp ? kBecnFlag : 0, 1);
    put(packet_.destination_qpn, 3);
    put((packet_.ack_request ? kAckRequestFlag : 0) | (packet_.signal ? kSignalFlag : 0) |
            (packet_.consumer_index ? kConsumerIndexFlag : 0) |
            (packet_.reduction ? kReductionFlag : 0),
        1);
    put(packet_.psn, 3);
  }

  void standard_extensions() {
    const StandardHeaders& headers = packet_.standard;
    const roce::Opcode& opcode = headers.opcode;
    if (opcode.has_xrceth()) put(headers.srq, 4);
    if (opcode.service == roce::Service::kUd) {
      put(headers.qkey, 4);
      put(packet_.source_qpn, 4);
    }
    if (opcode.has_reth() || opcode.is_atomic()) {
      put(packet_.address, 8);
      put(packet_.key, 4);
    }
    if (opcode.has_reth()) put(packet_.message_bytes, 4);
    if (opcode.has_aeth()) {
      put(packet_.syndrome, 1);
      put(headers.msn, 3);
    }
    if (opcode.is_atomic() || opcode.is(roce::Operation::kAtomicAck)) put(headers.atomic_value, 8);
    if (opcode.is_atomic()) put(headers.compare, 8);
    if (opcode.immediate) put(formats::bytes_of(headers.immediate));
    if (opcode.invalidate) put(packet_.key, 4);
  }

  void extensions() {
    if (packet_.kind == PacketKind::kCnp) return put(formats::Bytes<kCnpReservedBytes>{});
    if (packet_.is_request()) {
      put(address_field(), 8);
      put(packet_.key, 4);
    } else {
      put(packet_.syndrome, 1);
      put(packet_.ecn_count, 3);
    }
    if (packet_.kind == PacketKind::kFetchAdd || packet_.kind == PacketKind::kAtomicAck) {
      put(packet_.atomic_value, 8);
      if (packet_.is_request()) put(0, 8);  // the compare operand
    } else if (packet_.is_request()) {
      // The responder's CQE gives the size of the whole message.
      put(packet_.signal ? packet_.message_bytes : packet_.payload_bytes, 4);
    }
    if (packet_.signal) {
      put(packet_.signal->word, 4);
      put(packet_.signal->tag, 4);
    }
    if (packet_.kind == PacketKind::kStrideWrite) stride();
    if (packet_.consumer_index) put(*packet_.consumer_index, 4);
  }

  std::uint64_t address_field() const {
    if (!packet_.reduction) return packet_.address;
    const Reduction& reduction = *packet_.reduction;
    return formats::place(kReducedAddress, packet_.address) |
           formats::place(kReductionType, static_cast<unsigned>(reduction.type)) |
           formats::place(kReductionOperation, static_cast<unsigned>(reduction.operation)) |
           formats::place(kReductionRounding, static_cast<unsigned>(reduction.rounding));
  }

  void stride() {
    const StrideShape& shape = packet_.stride;
    for (const std::uint32_t step : shape.strides) put(step, 4);
    for (const std::uint16_t count : shape.counts) put(count, 2);
    put(shape.run_bytes, 4);
    const std::uint32_t run_bytes = std::max(shape.run_bytes, 1U);
    std::uint32_t runs = packet_.stride_offset / run_bytes;
    for (const std::uint16_t count : shape.counts) {
      put(runs % std::max<unsigned>(count, 1), 2);
      runs /= std::max<unsigned>(count, 1);
    }
    put(packet_.stride_offset % run_bytes, 4);
  }

  const Packet& packet_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace

std::vector<std::uint8_t> encode_frame(const Packet& packet) { return Encoder(packet).encode(); }

std::uint32_t icrc(std::span<const std::uint8_t> datagram, std::size_t bth_offset) {
  // Ones stand for InfiniBand's local route header, and for all that may change on the way: traffic
  // class, flow label, hop limit, both checksums, and the BTH's congestion bits.
  constexpr std::size_t kRouteHeaderBytes = 8;
  const std::size_t header_bytes = bth_offset + roce::kBthBytes;
  std::vector<std::uint8_t> masked(kRouteHeaderBytes + header_bytes, 0xFF);
  std::ranges::copy(datagram.first(header_bytes), masked.begin() + kRouteHeaderBytes);
  const auto mask = [&](std::initializer_list<std::size_t> offsets) {
    for (const std::size_t offset : offsets) masked[kRouteHeaderBytes + offset] = 0xFF;
  };
  mask({bth_offset - 2, bth_offset - 1, bth_offset + 4});
  if (datagram[0] >> 4 == 6) {
    masked[kRouteHeaderBytes] |= 0x0F;
    mask({1, 2, 3, 7});
  } else {
    mask({1, 8, 10, 11});
  }
  const auto rest = datagram.subspan(header_bytes);
  return crc32_gzip_refl(crc32_gzip_refl(0, masked.data(), masked.size()), rest.data(),
                         rest.size());
}

}  // namespace hblsim
