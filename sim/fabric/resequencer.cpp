#include "sim/fabric/resequencer.h"

#include <algorithm>
#include <utility>

#include "sim/core/mix.h"

namespace hblsim {

Resequencer::Stream& Resequencer::stream_of(const PacketHeader& packet) {
  return streams_[mix(packet.source_mac) ^
                  (packet.destination_mac * kClasses + packet.traffic_class())];
}

void Resequencer::number(Packet& packet) {
  packet.journey.path.sequence = ++stream_of(packet).numbered;
}

void Resequencer::take(PacketPtr packet, Release release) {
  Stream& stream = stream_of(*packet);
  const std::uint64_t number = packet->journey.path.sequence;
  if (number <= stream.passed + 1) {
    release(std::move(packet));
    return release_through(stream, number);
  }
  stream.held.emplace(number, Held{std::move(packet), std::move(release)});
  deadlines_.push({&stream, number}, now() + patience_);
}

void Resequencer::release_through(Stream& stream, std::uint64_t number) {
  stream.passed = std::max(stream.passed, number);
  while (!stream.held.empty() && stream.held.begin()->first <= stream.passed + 1) {
    auto first = stream.held.extract(stream.held.begin());
    stream.passed = std::max(stream.passed, first.key());
    first.mapped().release(std::move(first.mapped().packet));
  }
}

}  // namespace hblsim
