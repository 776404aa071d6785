#include "sim/core/packet.h"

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
  *copy = packet;
  return copy;
}

}  // namespace hblsim
