#include "sim/observe/trace_log.h"

#include <array>
#include <string>

#include "formats/queues.h"
#include "sim/next/describe.h"

namespace hblsim {
namespace {

using formats::get;
using Raw = Probe::Raw;

template <std::size_t kCount>
std::string name_of(std::uint64_t code, const std::array<std::string_view, kCount>& names) {
  return code < kCount && !names[code].empty() ? std::string(names[code])
                                               : fmt::format("{:#x}", code);
}

std::string describe(const Reduction& reduction) {
  constexpr auto kTypes = std::to_array<std::string_view>(
      {"int8", "int16", "int32", "uint8", "uint16", "uint32", "bf16", "fp32", "fp16", "", "", "",
       "fp16-to-fp32", "bf16-to-fp32"});
  constexpr auto kOperations =
      std::to_array<std::string_view>({"add", "subtract", "min", "max", "", "", "", "convert"});
  constexpr auto kRoundings = std::to_array<std::string_view>({"nearest", "zero", "up", "down"});
  return fmt::format(" reduce={},{},{}", name_of(static_cast<unsigned>(reduction.type), kTypes),
                     name_of(static_cast<unsigned>(reduction.operation), kOperations),
                     name_of(static_cast<unsigned>(reduction.rounding), kRoundings));
}

std::string describe_reduction(Chip chip, Raw entry) {
  namespace g2 = formats::gaudi2::swqe;
  namespace g3 = formats::gaudi3::swqe;
  namespace r = formats::reduction;
  const bool old = chip == Chip::kGaudi2;
  if (get(entry, old ? g2::kReductionEnable : g3::kReductionEnable) == 0) return "";
  return describe(
      {get<r::Type>(entry, old ? g2::kReductionType : g3::kReductionType),
       get<r::Operation>(entry, old ? g2::kReductionOperation : g3::kReductionOperation),
       get<r::Rounding>(entry, old ? g2::kReductionRounding : g3::kReductionRounding)});
}

std::string describe_swqe(Chip chip, Raw entry) {
  namespace swqe = formats::swqe;
  const auto opcodes = std::to_array<std::string_view>(
      {"nop", "send", "write", "local-stride", "stride", "write-rendezvous", "read-rendezvous",
       chip == Chip::kGaudi2 ? "qos-update" : "fetch-add", "dual-stride", "fetch-add-write"});
  constexpr auto kSignals = std::to_array<std::string_view>({"none", "sob", "cqe", "sob+cqe"});

  const std::uint64_t opcode = get(entry, swqe::kOpcode);
  std::string text = fmt::format("{} size={}", name_of(opcode, opcodes), get(entry, swqe::kSize));
  const bool is_inline = get(entry, swqe::kInline) != 0;
  if (is_inline && opcode != formats::opcode::kWriteRendezvous) {
    text += fmt::format(" inline remote={:#x}", get(entry, swqe::kInlineRemoteAddress));
  } else {
    if (!is_inline) text += fmt::format(" local={:#x}", get(entry, swqe::kLocalAddress));
    text +=
        fmt::format(" remote={:#x} tag={:#x} remote_signal={}", get(entry, swqe::kRemoteAddress),
                    get(entry, swqe::kTag), name_of(get(entry, swqe::kCompletionType), kSignals));
  }
  return text + describe_reduction(chip, entry) +
         (get(entry, swqe::kAckRequest) != 0 ? " ackreq" : "");
}

std::string_view kind_name(const Packet& packet) {
  switch (packet.kind) {
    case PacketKind::kWrite:
      return "write";
    case PacketKind::kAck:
      return packet.syndrome <= kAckSyndrome ? "ack" : "nak";
    case PacketKind::kAtomicAck:
      return "atomic-ack";
    case PacketKind::kFetchAdd:
      return "fetch-add";
    case PacketKind::kStrideWrite:
      return "stride-write";
    case PacketKind::kWriteRendezvous:
      return "write-rendezvous";
    case PacketKind::kReadRendezvous:
      return "read-rendezvous";
    case PacketKind::kStandard:
      return "standard";
    case PacketKind::kPause:
      return packet.pause_on ? "pause" : "resume";
  }
  return "unknown";
}

std::string describe(const Packet& packet) {
  if (packet.kind == PacketKind::kStandard) return next::describe(packet);
  std::string text(kind_name(packet));
  if (packet.kind == PacketKind::kPause) return text;
  text += fmt::format(" dest_qp={} psn={}", packet.destination_qpn, packet.psn);
  if (packet.is_request()) {
    text += fmt::format(" address={:#x} key={:#x} bytes={}", packet.address, packet.key,
                        packet.payload_bytes);
  } else if (packet.syndrome != kAckSyndrome) {
    text += fmt::format(" syndrome={:#x}", packet.syndrome);
  }
  if (packet.reduction) text += describe(*packet.reduction);
  if (packet.signal) text += fmt::format(" tag={:#x}", packet.signal->tag);
  if (packet.consumer_index) text += fmt::format(" ci={}", *packet.consumer_index);
  if (packet.ecn_count != 0) text += fmt::format(" ecn_count={}", packet.ecn_count);
  if (packet.ack_request) text += " ackreq";
  if (packet.ecn_marked) text += " ecn-marked";
  if (packet.corrupted) text += " corrupted";
  return text;
}

std::string describe_event(Raw entry) {
  namespace eqe = formats::eqe;
  const std::uint64_t subject = get(entry, eqe::kSubject);
  const std::uint64_t data = get(entry, eqe::kData);
  switch (get<eqe::Type>(entry, eqe::kType)) {
    case eqe::Type::kCqError:
      return fmt::format("cq {} full pi={}", subject, data);
    case eqe::Type::kQpError:
      return fmt::format("qp {} error syndrome={:#x}", subject, data);
    case eqe::Type::kLinkChange:
      return data != 0 ? "link up" : "link down";
    case eqe::Type::kFifoOverrun:
      return fmt::format("fifo {} overrun", subject);
    case eqe::Type::kCcqEntry:
      return fmt::format("congestion queue {} has an entry", subject);
    case eqe::Type::kCompletion:
      return fmt::format("cq {} has a completion", subject);
    case eqe::Type::kReceiveQueueLimit:
      return fmt::format("receive queue {} is below its limit", subject);
    case eqe::Type::kLastWqe:
      return fmt::format("qp {} has taken its last receive entry", subject);
    case eqe::Type::kSendQueueDrained:
      return fmt::format("qp {} has drained", subject);
  }
  return fmt::format("type={} subject={:#x} data={:#x}", get(entry, eqe::kType), subject, data);
}

}  // namespace

bool TraceLog::wanted() const {
  bool any = false;
  for (const Topic topic :
       {Topic::kDoorbell, Topic::kWqe, Topic::kPacket, Topic::kDma, Topic::kCqe, Topic::kEvent}) {
    any |= log_.enabled(topic);
  }
  return any;
}

template <class Describe>
void TraceLog::show(Topic topic, PortId where, Time at, const Describe& describe) {
  if (!log_.enabled(topic)) return;
  log_.print_at(at, topic, fmt::format("card {} port {}: {}", where.card, where.port, describe()));
}

void TraceLog::doorbell(PortId where, unsigned fifo, Raw message, Time at) {
  namespace cc = formats::cc_message;
  show(Topic::kDoorbell, where, at, [&] {
    if (chip_ == Chip::kNext) return next::describe_doorbell(fifo, message);
    if (message.size() == cc::kBytes) {
      return fmt::format("fifo {} congestion message qp={} window={} burst={} pacing={}", fifo,
                         get(message, cc::kQpn), get(message, cc::kWindow),
                         get(message, cc::kBurst), get(message, cc::kPacingTime));
    }
    return fmt::format("fifo {} qp={} pi={}", fifo, get(message, formats::doorbell::kQpn),
                       get(message, formats::doorbell::kPi));
  });
}

void TraceLog::wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) {
  show(Topic::kWqe, where, at, [&] {
    return fmt::format(
        "qp={} index={} {}", qpn, index,
        chip_ == Chip::kNext ? next::describe_wqe(swqe) : describe_swqe(chip_, swqe));
  });
}

void TraceLog::retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) {
  show(Topic::kWqe, where, at, [&] { return fmt::format("qp={} index={} retired", qpn, index); });
}

void TraceLog::dma(unsigned card, bool write, std::uint64_t bus_address, Raw data, Time at) {
  if (!log_.enabled(Topic::kDma)) return;
  log_.print_at(at, Topic::kDma,
                fmt::format("card {}: {} bus_address={:#x} bytes={}", card,
                            write ? "write" : "read", bus_address, data.size()));
}

void TraceLog::sent(PortId where, const Packet& packet, Time at) {
  show(Topic::kPacket, where, at, [&] { return "sent " + describe(packet); });
}

void TraceLog::received(PortId where, const Packet& packet, Time at) {
  show(Topic::kPacket, where, at, [&] { return "received " + describe(packet); });
}

void TraceLog::cqe(PortId where, unsigned cq, Raw entry, Time at) {
  namespace fields = formats::cqe;
  show(Topic::kCqe, where, at, [&] {
    if (chip_ == Chip::kNext) return next::describe_cqe(cq, entry);
    return fmt::format("cq {} {} qp={} index={} tag={:#x} data={}", cq,
                       get(entry, fields::kRequester) != 0 ? "requester" : "responder",
                       get(entry, fields::kQpn), get(entry, fields::kWqeIndex),
                       get(entry, fields::kTag), get(entry, fields::kData));
  });
}

void TraceLog::event(PortId where, Raw entry, Time at) {
  show(Topic::kEvent, where, at, [&] { return describe_event(entry); });
}

}  // namespace hblsim
