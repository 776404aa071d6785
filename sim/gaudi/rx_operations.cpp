// What each kind of request does to memory, once RX has admitted it.
#include <algorithm>

#include "sim/gaudi/responder.h"
#include "sim/gaudi/rx.h"
#include "sim/gaudi/stride.h"

namespace hblsim::gaudi {

void Rx::write_payload(std::uint32_t asid, std::uint64_t number, Time at) {
  Packet& packet = *slices_[number].packet;
  // The write goes out as the payload streams through, and cannot end before that has.
  slices_.access(number)(datapath_.use(at, port_.params.datapath_time(packet.payload_bytes)));

  AccessTrace* const trace = &packet.journey.write;
  const bool strided = packet.kind == PacketKind::kStrideWrite;
  // A run that is widened takes twice its size here.
  const std::uint32_t scale = strided && packet.reduction && widens(packet.reduction->type) ? 2 : 1;
  StrideShape shape = packet.stride;
  shape.run_bytes *= scale;
  walk(packet.address, strided ? &shape : nullptr, packet.stride_offset * scale,
       packet.payload_bytes * scale,
       [&](std::uint64_t address, std::uint32_t done, std::uint32_t bytes) {
         const PayloadPart source{packet.buffer, done / scale, bytes / scale};
         if (!packet.reduction)
           return port_.dma.write({asid, address}, source, at, slices_.access(number), trace);
         port_.dma.reduce({asid, address}, source.to_read(), *packet.reduction, at,
                          slices_.access(number), trace);
       });
}

void Rx::fetch_add(std::uint32_t asid, std::uint64_t number, Time at) {
  Packet& packet = *slices_[number].packet;
  // From here the packet holds the result, which a fault leaves at zero.
  const std::uint32_t operand = std::exchange(packet.atomic_value, 0);
  const auto add = [&packet, operand](std::span<std::uint8_t> word) {
    constexpr formats::Field kWord{0, 32};
    packet.atomic_value = formats::get<std::uint32_t>(word, kWord);
    formats::set(word, kWord, responder::fetch_add(packet.atomic_value, operand));
  };
  port_.dma.update({asid, packet.address}, 4, add, at, slices_.access(number));
}

// A write rendezvous fills the second half of a send entry of `fed`, and a read all of it.
void Rx::fill_entry(RequesterContext& fed, std::uint64_t number, Time at) {
  Slice& current = slices_[number];
  Packet& packet = *current.packet;
  const QueueFacts queue = qps_.queue_of(fed);
  const QpError error =
      responder::check_rendezvous(fed, packet, queue.ring, port_.setup.advanced != 0);
  if (error != QpError::kNone) {
    current.executed = false;
    current.reply.reset();
    const std::uint32_t qpn = current.qpn;
    qps_.fail(fed, current.fed_qpn, error, at);
    return qps_.visit_responder(
        qpn, at, [](ResponderContext& qp, Time) { qp.state = formats::responder::State::kError; });
  }

  const std::size_t offset =
      packet.kind == PacketKind::kWriteRendezvous ? formats::swqe::kInlineOffset : 0;
  const std::uint64_t entry =
      qps_.rings.send_entry(current.fed_qpn, queue, static_cast<std::uint32_t>(packet.address));
  const std::size_t bytes =
      std::min<std::size_t>(packet.payload_bytes, queue.send_entry_bytes() - offset);
  port_.dma.write({fed.asid, entry + offset}, packet.payload().first(bytes), at,
                  slices_.access(number));
}

// The request's data is in memory.
void Rx::conclude(const Slice& ended) {
  const Packet& packet = *ended.packet;
  port_.tell(&PathProbe::executed, packet, now());
  if (packet.kind == PacketKind::kFetchAdd) {
    atomic_results_[ended.qpn] = {packet.psn, packet.atomic_value};
  } else if (!atomic_results_.empty()) {
    atomic_results_.erase(ended.qpn);
  }

  if (is_rendezvous(packet.kind)) {
    const std::uint32_t qpn = ended.fed_qpn;
    const auto entry = static_cast<std::uint32_t>(packet.address);
    qps_.visit(qpn, now(), [this, qpn, entry](RequesterContext& fed, Time at) {
      fed.remote_pi = qps_.rules.ring(fed).next(entry);
      qps_.wake(fed, qpn, at);
    });
  } else if (packet.signal) {
    const Signal signal =
        qps_.rules.decode_remote_signal(*packet.signal, port_.setup.advanced != 0);
    completions_.signal(signal, ended.cq, {ended.qpn, false, 0, signal.tag, packet.message_bytes},
                        now());
  }
}

}  // namespace hblsim::gaudi
