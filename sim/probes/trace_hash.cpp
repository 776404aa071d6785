#include "sim/probes/trace_hash.h"

#include <fmt/core.h>

#include "formats/queues.h"
#include "sim/core/mix.h"

namespace hblsim {
namespace {

constexpr formats::Field kFirstWords{0, 64};

}  // namespace

void TraceHash::add(Edge edge, PortId where, std::uint32_t detail, std::uint64_t content, Time at) {
  const std::uint64_t label = std::uint64_t{detail} << 32 | where.card << 16 | where.port << 8 |
                              static_cast<unsigned>(edge);
  sum_ += mix(mix(mix(at.count()) ^ label) ^ content);
}

void TraceHash::add_frame(Edge edge, PortId where, const Packet& packet, Time at) {
  std::uint32_t detail = static_cast<unsigned>(packet.kind) << 8 | packet.syndrome;
  detail |= packet.standard.opcode.code() << 16;
  for (const bool flag : {packet.ack_request, packet.ecn_marked, packet.corrupted, packet.pause_on,
                          packet.signal.has_value(), packet.reduction.has_value()}) {
    detail = detail << 1 | (flag ? 1 : 0);
  }
  add(edge, where, detail, std::uint64_t{packet.destination_qpn} << 32 | packet.payload_bytes, at);
}

void TraceHash::doorbell(PortId where, unsigned fifo, Raw message, Time at) {
  add(Edge::kDoorbell, where, fifo, formats::get(message, kFirstWords), at);
}

void TraceHash::descriptor(PortId where, unsigned fifo, Raw message, Time at) {
  add(Edge::kDoorbell, where, fifo, formats::get(message, {0, 32}), at);
}

void TraceHash::dma(unsigned card, bool write, std::uint64_t /*bus_address*/, Raw data, Time at) {
  add(Edge::kDma, {card, 0}, write ? 1 : 0, data.size(), at);
}

void TraceHash::sent(PortId where, const Packet& packet, Time at) {
  add_frame(Edge::kSent, where, packet, at);
}

void TraceHash::received(PortId where, const Packet& packet, Time at) {
  add_frame(Edge::kReceived, where, packet, at);
}

void TraceHash::cqe(PortId where, unsigned cq, Raw entry, Time at) {
  // A CQE of `next` starts with software's own word, which is often a pointer.
  if (entry.size() != formats::cqe::kBytes) entry = entry.subspan(sizeof(std::uint64_t));
  add(Edge::kCqe, where, cq, formats::get(entry, kFirstWords), at);
}

void TraceHash::event(PortId where, Raw entry, Time at) {
  add(Edge::kEvent, where, formats::get<std::uint32_t>(entry, formats::eqe::kData),
      formats::get(entry, kFirstWords), at);
}

std::string TraceHash::text() const { return fmt::format("{:016x}", sum_); }

}  // namespace hblsim
