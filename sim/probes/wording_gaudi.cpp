#include <fmt/core.h>

#include <array>

#include "formats/gaudi2.h"
#include "formats/gaudi3.h"
#include "formats/patcher.h"
#include "formats/queues.h"
#include "sim/memory/reduction.h"
#include "sim/probes/wording.h"

namespace hblsim {
namespace {

using formats::get;
using Raw = Wording::Raw;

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

std::string describe_swqe(Raw entry, std::string_view opcode_7,
                          const formats::reduction::Fields& reduction_fields) {
  namespace swqe = formats::swqe;
  const auto opcodes = std::to_array<std::string_view>(
      {"nop", "send", "write", "local-stride", "stride", "write-rendezvous", "read-rendezvous",
       opcode_7, "dual-stride", "fetch-add-write"});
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
  if (const auto reduction = reduction_in(entry, reduction_fields)) text += describe(*reduction);
  return text + (get(entry, swqe::kAckRequest) != 0 ? " ackreq" : "");
}

std::string_view kind_name(const PacketHeader& packet) {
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
    case PacketKind::kCnp:
      return "cnp";
    case PacketKind::kStandard:
      return "standard";
    case PacketKind::kPause:
      return "pause";
  }
  return "unknown";
}

std::string describe_packet(const PacketHeader& packet) {
  std::string text(kind_name(packet));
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

std::string describe_doorbell(unsigned fifo, Raw message) {
  namespace cc = formats::cc_message;
  if (message.size() == cc::kBytes) {
    return fmt::format("fifo {} congestion message qp={} window={} burst={} pacing={}", fifo,
                       get(message, cc::kQpn), get(message, cc::kWindow), get(message, cc::kBurst),
                       get(message, cc::kPacingTime));
  }
  return fmt::format("fifo {} qp={} pi={}", fifo, get(message, formats::doorbell::kQpn),
                     get(message, formats::doorbell::kPi));
}

std::string describe_cqe(unsigned cq, Raw entry) {
  namespace fields = formats::cqe;
  return fmt::format("cq {} {} qp={} index={} tag={:#x} data={}", cq,
                     get(entry, fields::kRequester) != 0 ? "requester" : "responder",
                     get(entry, fields::kQpn), get(entry, fields::kWqeIndex),
                     get(entry, fields::kTag), get(entry, fields::kData));
}

std::string describe_gaudi2_swqe(Raw entry) {
  return describe_swqe(entry, "qos-update", formats::gaudi2::swqe::kReductionFields);
}

std::string describe_gaudi3_swqe(Raw entry) {
  return describe_swqe(entry, "fetch-add", formats::gaudi3::swqe::kReductionFields);
}

}  // namespace

std::string describe_descriptor(Raw message) {
  using namespace formats::patcher;
  const auto code = get<unsigned>(message, kCommand);
  if (code == command::kPad) return fmt::format("pad words={}", get(message, kPadWords));
  const auto begin = [&](std::string_view name) {
    return fmt::format("{} qp={}", name, get(message, kQp));
  };
  if (code == command::kSetLastRank)
    return begin("set-last-rank") + fmt::format(" ports={:#x}", get(message, kLastRankPorts));
  if (code == command::kSetRanks) {
    std::string text = begin("set-ranks") + " ranks=";
    for (unsigned port = 0; port < kPorts.width; ++port)
      text += fmt::format("{}{}", port == 0 ? "" : ",", get(message, rank_of(port)));
    return text;
  }
  const bool whole = code == command::kWrite;
  if (!whole && code != command::kSendReceive) return begin(fmt::format("command-{}", code));

  constexpr auto kHalves = std::to_array<std::string_view>({"", "", "send", "", "", "receive"});
  constexpr auto kWholes = std::to_array<std::string_view>({"", "", "write", "", "", "", "read"});
  constexpr auto kUnits = std::to_array<std::string_view>({"element", "128B", "256B"});
  const std::uint64_t opcode = get(message, kOpcode);
  std::string text = begin(whole ? name_of(opcode, kWholes) : name_of(opcode, kHalves));
  text += fmt::format(" ports={:#x} base={:#x}", get(message, kPorts), get(message, kLocalBase));
  if (whole) text += fmt::format(" remote={:#x}", get(message, kRemoteBase));
  text +=
      fmt::format(" unit={} reduction={:#x} size={}+{} rank_stride={}+{} signal={:#x}",
                  name_of(get(message, kUnit), kUnits), get(message, kReduction),
                  get(message, kPortSize), get(message, kPortResidue), get(message, kRankStride),
                  get(message, kRankResidue), get(message, kLocalSignal));
  if (get<bool>(message, kIgnoreRank)) text += " ignore-rank";
  return text + (get<bool>(message, kIgnoreLag) ? " ignore-lag" : "");
}

const Wording kGaudi2Wording{describe_doorbell, describe_gaudi2_swqe, describe_cqe,
                             describe_packet};
const Wording kGaudi3Wording{describe_doorbell, describe_gaudi3_swqe, describe_cqe,
                             describe_packet};

}  // namespace hblsim
