#include "sim/core/packet.h"

#include <algorithm>
#include <vector>

#include "formats/roce.h"

namespace hblsim {
namespace {

namespace roce = formats::roce;

std::vector<Packet*>& spare_packets() {
  // Never destroyed, because packets may be recycled while statics are.
  static auto* const list = new std::vector<Packet*>;
  return *list;
}

std::uint32_t extension_bytes(const PacketHeader& header) {
  const std::uint32_t optional = (header.signal ? roce::kSignalHeaderBytes : 0) +
                                 (header.consumer_index ? roce::kCiHeaderBytes : 0);
  switch (header.kind) {
    case PacketKind::kStandard:
      return header.standard.opcode.extension_bytes();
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

}  // namespace

std::uint32_t PacketHeader::frame_bytes() const {
  if (kind == PacketKind::kPause) return roce::kMinFrameBytes;
  std::uint32_t bytes = roce::kEthernetBytes + ip_header_bytes() + roce::kUdpBytes +
                        roce::kBthBytes + extension_bytes(*this) + (payload_bytes + 3) / 4 * 4 +
                        roce::kIcrcBytes + roce::kFcsBytes;
  if (encap) {
    bytes += static_cast<std::uint32_t>(encap->header_bytes);
    if (encap->udp_port != 0) bytes += roce::kUdpBytes;
  }
  return std::max(bytes, roce::kMinFrameBytes);
}

void PacketRecycler::operator()(Packet* packet) const { spare_packets().push_back(packet); }

PacketPtr make_packet() {
  auto& spares = spare_packets();
  if (spares.empty()) return PacketPtr(new Packet);
  PacketPtr packet(spares.back());
  spares.pop_back();
  static constexpr PacketHeader kBlank;
  static_cast<PacketHeader&>(*packet) = kBlank;
  return packet;
}

PacketPtr clone(const Packet& packet) {
  PacketPtr copy = make_packet();
  static_cast<PacketHeader&>(*copy) = packet;
  std::ranges::copy(packet.payload(), copy->buffer.begin());
  return copy;
}

}  // namespace hblsim
