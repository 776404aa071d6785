#include "analysis/idle_times.h"

#include <algorithm>

#include "formats/queues.h"
#include "sim/memory/pcie.h"

namespace hblsim {

Time IdleTimes::translation(std::uint32_t lookups) const {
  return card_.cycles(std::uint64_t{lookups} * card_.mmu.hit_cycles);
}

Time IdleTimes::datapath(std::uint32_t bytes) const {
  return card_.cycles((bytes + card_.datapath_bytes - 1) / card_.datapath_bytes);
}

Time IdleTimes::write(std::uint64_t bytes, bool on_host) const {
  return on_host ? Pcie::link_time(card_, bytes)
                 : transfer_time(bytes, card_.hbm.gbps) + card_.hbm.latency;
}

Time IdleTimes::read(std::uint64_t bytes, bool on_host) const {
  return write(bytes, on_host) + (on_host ? Pcie::link_time(card_, 0) + 2 * pcie() : Time{0});
}

Time IdleTimes::fetch(PathProbe::Entries entries) const {
  return translation(1) + read(entries.bytes, entries.on_host) +
         card_.cycles(entries.count * card_.wqe_fetch.entry_cycles);
}

Time IdleTimes::payload_read(const PacketHeader& packet) const {
  const AccessTrace& trace = packet.journey.read;
  const bool is_inline = trace.translated == Time{0};
  return datapath(packet.payload_bytes) +
         (is_inline ? Time{0} : read(packet.payload_bytes, trace.on_host));
}

Time IdleTimes::serialisation(const PacketHeader& packet) const {
  return transfer_time(packet.wire_bytes(), card_.port_gbps);
}

Time IdleTimes::flight(const PacketHeader& packet) const {
  // Only external ports send frames that the switch may mark.
  if (!packet.ecn_capable) return 2 * mac() + fabric_.internal_latency;
  return 2 * mac() + 2 * fabric_.external_latency + fabric_.ethernet_switch.latency +
         serialisation(packet);
}

Time IdleTimes::remote_write(const PacketHeader& packet) const {
  const AccessTrace& trace = packet.journey.write;
  const std::uint64_t passes = packet.reduction && !trace.on_host ? 2 : 1;
  const Time memory =
      translation(trace.lookups) + write(passes * packet.payload_bytes, trace.on_host);
  return card_.cycles(card_.rx.packet_cycles) + context() +
         std::max(datapath(packet.payload_bytes), memory);
}

Time IdleTimes::ack(const PacketHeader& request) const {
  const PacketHeader reply{
      .kind = request.kind == PacketKind::kFetchAdd ? PacketKind::kAtomicAck : PacketKind::kAck,
      .ecn_capable = request.ecn_capable,
      .encap = request.encap};
  return card_.cycles(card_.tx.packet_cycles + card_.rx.packet_cycles) + serialisation(reply) +
         flight(reply) + context();
}

Time IdleTimes::retirement(PathProbe::Entries entries) const {
  return translation(1) + read(entries.bytes, entries.on_host) + context();
}

Time IdleTimes::cqe() const {
  return card_.cycles(card_.cq_writer.cycles) + write(formats::cqe::kBytes, true) +
         write(sizeof(std::uint32_t), true) + pcie();
}

}  // namespace hblsim
