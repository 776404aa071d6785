#include "sim/core/packet.h"

#include <algorithm>
#include <vector>

namespace hblsim {
namespace {

std::vector<Packet*>& spare_packets() {
  // Never destroyed, because packets may be recycled while statics are.
  static auto* const list = new std::vector<Packet*>;
  return *list;
}

}  // namespace

void PacketRecycler::operator()(Packet* packet) const {
  packet->buffer = {};
  spare_packets().push_back(packet);
}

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
  // The caller may still write through a span of the original, so they share nothing.
  if (Payload::is_hollow(packet.payload())) {
    copy->buffer = Payload::hollow();
  } else {
    std::ranges::copy(packet.payload(), copy->payload().begin());
  }
  return copy;
}

}  // namespace hblsim
