#include "analysis/idle_times.h"

#include <algorithm>

#include "formats/queues.h"
#include "sim/memory/pcie.h"

namespace hblsim {

using formats::roce::Operation;

Time IdleTimes::translation(std::uint32_t lookups) const {
  return card_.cycles(std::uint64_t{lookups} * card_.mmu.hit_cycles);
}

// On `next`, the keys of a whole request are checked as it begins, and then those of each packet.
Time IdleTimes::payload_translation(const PacketHeader& packet) const {
  const std::uint32_t lookups = packet.journey.read.lookups;
  if (!on_next()) return translation(lookups);
  const bool begins = packet.is_request() && packet.standard.opcode.first;
  return translation(lookups) + (begins ? key() : Time{0}) + (lookups != 0 ? key() : Time{0});
}

// The first answer to a read follows the request's parsing, and the check of its key.
Time IdleTimes::build(const PacketHeader& packet) const {
  if (packet.is_request()) return build();
  const Time parsing = card_.cycles(card_.rx.packet_cycles) + context() + key();
  return card_.cycles(card_.tx.packet_cycles) + (packet.standard.opcode.first ? parsing : Time{0});
}

Time IdleTimes::write(std::uint64_t bytes, bool on_host) const {
  return on_host ? Pcie::link_time(card_, bytes)
                 : transfer_time(bytes, card_.hbm.gbps) + card_.hbm.latency;
}

Time IdleTimes::read(std::uint64_t bytes, bool on_host) const {
  return write(bytes, on_host) + (on_host ? Pcie::link_time(card_, 0) + 2 * pcie() : Time{0});
}

Time IdleTimes::fetch(PathProbe::Entries entries) const {
  return translation(on_next() ? 0 : 1) + read(entries.bytes, entries.on_host) +
         card_.cycles(entries.count * card_.wqe_fetch.entry_cycles);
}

Time IdleTimes::patch(PathProbe::Entries written) const {
  return card_.cycles(card_.patcher.message_cycles) + 2 * context() + translation(2) +
         write(formats::rwqe::kBytes, written.on_host);
}

Time IdleTimes::payload_read(const PacketHeader& packet) const {
  const AccessTrace& trace = packet.journey.read;
  const bool reads = trace.translated != Time{0} && packet.payload_bytes != 0;
  return card_.datapath_time(packet.payload_bytes) +
         (reads ? read(packet.payload_bytes, trace.on_host) : Time{0});
}

Time IdleTimes::serialisation(const PacketHeader& packet) const {
  return transfer_time(packet.wire_bytes(), card_.port_gbps);
}

Time IdleTimes::flight(const PacketHeader& packet) const {
  const PathTrace& path = packet.journey.path;
  const Time forwarding = path.switches == 0
                              ? Time{0}
                              : transfer_time(packet.wire_bytes(), 1 / path.forwarding_ns_per_bit);
  return 2 * mac() + path.on_cables + path.switches * fabric_.ethernet_switch.latency + forwarding;
}

Time IdleTimes::remote_write(const PacketHeader& packet) const {
  const AccessTrace& trace = packet.journey.write;
  const std::uint64_t passes = packet.reduction && !trace.on_host ? 2 : 1;
  const Time parsing = card_.cycles(card_.rx.packet_cycles) + context();
  const Time memory =
      translation(trace.lookups) + write(passes * packet.payload_bytes, trace.on_host);
  if (!on_next()) return parsing + std::max(card_.datapath_time(packet.payload_bytes), memory);

  const formats::roce::Opcode& opcode = packet.standard.opcode;
  if (opcode.is_atomic()) return parsing + key() + translation(1) + read(8, true);
  // A packet that needs a receive entry is parsed again when that has been read.
  const bool takes_entry = opcode.is(Operation::kSend) ? opcode.first : opcode.immediate;
  return parsing + (packet.payload_bytes != 0 ? key() + memory : Time{0}) +
         (takes_entry ? read(sizeof(formats::next::ReceiveWqe), true) + context() + parsing
                      : Time{0});
}

Time IdleTimes::ack(const PacketHeader& request) const {
  const bool atomic = request.kind == PacketKind::kFetchAdd || request.standard.opcode.is_atomic();
  const PacketHeader reply{.kind = atomic ? PacketKind::kAtomicAck : PacketKind::kAck,
                           .encap = request.encap,
                           .journey = {.path = request.journey.path},
                           .ip_kinds = request.ip_kinds};
  const Time result = atomic && on_next() ? key() + translation(1) + write(8, true) : Time{0};
  return card_.cycles(card_.tx.packet_cycles + card_.rx.packet_cycles) + serialisation(reply) +
         flight(reply) + context() + result;
}

Time IdleTimes::retirement(PathProbe::Entries entries) const {
  if (entries.count == 0) return Time{0};
  return translation(1) + read(entries.bytes, entries.on_host) + context();
}

Time IdleTimes::cqe() const {
  const std::size_t bytes = on_next() ? sizeof(formats::next::Cqe) : formats::cqe::kBytes;
  return card_.cycles(card_.cq_writer.cycles) + write(bytes, true) +
         write(sizeof(std::uint32_t), true) + pcie();
}

}  // namespace hblsim
