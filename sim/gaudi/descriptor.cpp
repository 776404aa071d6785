#include "sim/gaudi/descriptor.h"

#include <bit>
#include <limits>

#include "formats/gaudi3.h"

namespace hblsim::descriptor {
namespace {

using formats::get;
using formats::set;
namespace field = formats::patcher;
namespace command = field::command;
namespace opcode = formats::opcode;
namespace swqe = formats::swqe;
namespace rwqe = formats::rwqe;
namespace own = formats::gaudi3::swqe;

constexpr formats::Field kSwqeReduction{own::kReductionEnable.lsb, field::kReduction.width};
constexpr formats::Field kRwqeSignalWord{formats::gaudi3::rwqe::kSyncId.lsb, 32};

// One port's part of the transfer, in bytes.
struct Slice {
  std::uint64_t offset;
  std::uint64_t bytes;
};

// 0 if it is undefined.
std::uint64_t unit_bytes(const Message& message) {
  switch (get(message, field::kUnit)) {
    case field::unit::kElement:
      return element_bytes(get<formats::reduction::Type>(message, field::kReductionType));
    case field::unit::k128Bytes:
      return 128;
    case field::unit::k256Bytes:
      return 256;
    default:
      return 0;
  }
}

std::uint64_t residue(const Message& message, const RequesterContext& qp) {
  return get(message, field::kPortResidue) + (qp.last_rank ? get(message, field::kRankResidue) : 0);
}

Slice slice_of(const Message& message, unsigned port, const RequesterContext& qp) {
  const std::uint64_t ports_below = get(message, field::kPorts) & ((1U << port) - 1);
  const std::uint64_t rank = get<bool>(message, field::kIgnoreRank) ? 0 : qp.rank;
  const std::uint64_t lag =
      get<bool>(message, field::kIgnoreLag) ? std::popcount(ports_below) : qp.lag_index;
  const std::uint64_t size = get(message, field::kPortSize);
  const std::uint64_t unit = unit_bytes(message);
  return {(rank * get(message, field::kRankStride) + lag * size) * unit,
          (size + (qp.last_in_lag ? residue(message, qp) : 0)) * unit};
}

// The first word of the SWQE, and the signal in the place of its last.
formats::Bytes<swqe::kWideBytes> begin_entry(const Message& message) {
  formats::Bytes<swqe::kWideBytes> entry{};
  set(entry, swqe::kOpcode, get(message, field::kOpcode));
  set(entry, kSwqeReduction, get(message, field::kReduction));
  set(entry, own::kReadClear, get(message, field::kReadClear));
  set(entry, own::kCompress, get(message, field::kCompress));
  set(entry, swqe::kAckRequest, get(message, field::kAckRequest));
  set(entry, swqe::kSignalWord, get(message, field::kLocalSignal));
  return entry;
}

std::string_view refusal_of_fields(const Message& message, const RequesterContext& qp) {
  const auto code = get<unsigned>(message, field::kCommand);
  if (code == command::kVariableSizes) return "command 4 (variable sizes)";
  if (code == command::kStrided) return "command 6 (strides)";

  const auto entry = begin_entry(message);
  const auto operation = get<unsigned>(entry, swqe::kOpcode);
  if (code == command::kSendReceive) {
    if (operation != opcode::kWrite && operation != opcode::kWriteRendezvous)
      return "command 2 with an opcode other than 2 (send) or 5 (receive)";
  } else {
    if (operation != opcode::kWrite && operation != opcode::kReadRendezvous)
      return "command 3 with an opcode other than 2 (write) or 6 (read)";
    const auto reduction = reduction_in(entry, own::kReductionFields);
    if ((reduction && widens(reduction->type)) || get(entry, own::kDownConvert) != 0)
      return "command 3 with widening or down-conversion";
  }
  const bool sends = code == command::kSendReceive && operation == opcode::kWrite;
  if (sends != (qp.wq_type == formats::wq_type::kRendezvous))
    return sends ? "a send on a QP that is not SEND_RDV" : "other work than a send on SEND_RDV";
  if (qp.wq_type == formats::wq_type::kRead) return "work for a READ_RDV_ENDP QP";

  if (get<bool>(message, field::kStrategy)) return "strategy 1 (residues spread over all ports)";
  if (unit_bytes(message) == 0) return "unit 3, or an element of an undefined type";
  if (get<bool>(message, field::kIgnoreLag) && residue(message, qp) != 0)
    return "a residue with ignore-LAG";
  if ((get(entry, swqe::kCompletionType) & formats::completion::kSyncObject) != 0 &&
      get(entry, own::kSyncCommand) == formats::gaudi3::sync_command::kSetToTag) {
    return "a sync object set to the local tag, which a descriptor lacks";
  }
  return {};
}

std::string_view refusal_of_slice(const Message& message, Slice slice) {
  if (slice.bytes == 0) return "a size of 0 for this port";
  const bool has_remote = get(message, field::kCommand) == command::kWrite;
  const std::uint64_t base =
      std::max(get(message, field::kLocalBase), has_remote ? get(message, field::kRemoteBase) : 0);
  if (slice.bytes > swqe::kSize.mask() ||
      slice.offset + slice.bytes - 1 > std::numeric_limits<std::uint64_t>::max() - base) {
    return "a size or an address that overflows the WQE's field";
  }
  return {};
}

}  // namespace

bool concerns(const Message& message, unsigned port) {
  const auto code = get<unsigned>(message, field::kCommand);
  if (code == command::kPad) return false;
  const auto ports = code == command::kVariableSizes ? field::kVariablePorts : field::kPorts;
  return sets_rank(message) || (get(message, ports) >> port & 1) != 0;
}

bool sets_rank(const Message& message) {
  const auto code = get<unsigned>(message, field::kCommand);
  return code == command::kSetRanks || code == command::kSetLastRank;
}

void set_rank(const Message& message, unsigned port, RequesterContext& qp) {
  if (get(message, field::kCommand) == command::kSetRanks) {
    qp.rank = get<std::uint16_t>(message, field::rank_of(port));
  } else {
    qp.last_rank = (get(message, field::kLastRankPorts) >> port & 1) != 0;
  }
}

Wqe make_wqe(const Message& message, unsigned port, const RequesterContext& qp,
             const QueueFacts& queue, const ChipRules& rules) {
  const Slice slice = slice_of(message, port, qp);
  for (const auto refused : {refusal_of_fields(message, qp), refusal_of_slice(message, slice)}) {
    if (!refused.empty()) return {.refused = refused};
  }
  if (queue.ring.distance(qp.ci, qp.local_pi) >= queue.ring.capacity)
    return {.refused = "a descriptor for a full WQ"};

  const auto operation = get<unsigned>(message, field::kOpcode);
  const std::uint64_t local = get(message, field::kLocalBase) + slice.offset;
  Wqe wqe{.send = begin_entry(message),
          .send_bytes = queue.send_entry_bytes(),
          .asks_peer = operation != opcode::kWrite};
  std::uint64_t wire_bytes = slice.bytes / (get(wqe.send, own::kDownConvert) != 0 ? 2 : 1);
  if (operation == opcode::kWriteRendezvous) {
    wire_bytes = rules.write_rendezvous_bytes(queue.wide_entries);
    set(wqe.send, swqe::kInline, 1);
    set(wqe.send, swqe::kSize, wire_bytes);
    set(wqe.send, own::kWriteRemotePi, qp.patcher_remote_pi);
    set(wqe.send, swqe::kRemoteAddress, local);
  } else {
    set(wqe.send, swqe::kSize, slice.bytes);
    set(wqe.send, swqe::kLocalAddress, local);
  }
  if (get(message, field::kCommand) == command::kWrite) {
    set(wqe.send, swqe::kRemoteAddress, get(message, field::kRemoteBase) + slice.offset);
    set(wqe.send, swqe::kTag, get(message, field::kRemoteTag));
    set(wqe.send, swqe::kSignalWord, get(message, field::kRemoteSignal));
  } else if (operation == opcode::kWrite) {
    wqe.send_bytes = swqe::kInlineOffset;
  }
  if (operation == opcode::kReadRendezvous) {
    wire_bytes = queue.send_entry_bytes();
    set(wqe.send, own::kReadRemotePiLow, qp.patcher_remote_pi);
    set(wqe.send, own::kReadRemotePiHigh, qp.patcher_remote_pi >> own::kReadRemotePiLow.width);
  }

  set(wqe.receive, rwqe::kOpcode, operation);
  set(wqe.receive, rwqe::kIndex, queue.ring.slot(qp.local_pi));
  set(wqe.receive, kRwqeSignalWord, get(message, field::kLocalSignal));
  set(wqe.receive, rwqe::kSize, wire_bytes);
  return wqe;
}

}  // namespace hblsim::descriptor
