#include "sim/next/work.h"

#include <algorithm>

#include "sim/core/psn.h"

namespace hblsim::next {
namespace {

using hw::Opcode;
using hw::Status;
using roce::Operation;

constexpr std::uint32_t kOwnQkey = 1U << 31;

bool is_inline(const hw::SendWqe& entry) { return (entry.flags & hw::send_flag::kInline) != 0; }

}  // namespace

OpcodeMeaning meaning_of(Opcode opcode) {
  using hw::Completed;
  if (opcode <= Opcode::kWriteImmediate) return {Operation::kWrite, Completed::kWrite};
  if (opcode == Opcode::kRead) return {Operation::kRead, Completed::kRead};
  if (opcode == Opcode::kCompareSwap) return {Operation::kCompareSwap, Completed::kCompareSwap};
  if (opcode == Opcode::kFetchAdd) return {Operation::kFetchAdd, Completed::kFetchAdd};
  if (opcode == Opcode::kBindWindow) return {Operation::kSend, Completed::kBindWindow};
  if (opcode == Opcode::kLocalInvalidate) return {Operation::kSend, Completed::kLocalInvalidate};
  return {Operation::kSend, Completed::kSend};
}

std::uint64_t capabilities_for(const roce::Opcode& opcode) {
  namespace capability = hw::capability;
  return (opcode.is(Operation::kWrite) ? capability::kRdmaWrite : 0) |
         (opcode.is(Operation::kRead) ? capability::kRdmaRead : 0) |
         (opcode.is_atomic() ? capability::kAtomics : 0) |
         (opcode.invalidate ? capability::kMemoryWindows : 0) |
         (opcode.service == roce::Service::kUc ? capability::kUc : 0);
}

std::uint32_t request_bytes(const hw::SendWqe& entry) {
  if (is_local(entry.opcode)) return 0;
  if (is_inline(entry)) return entry.inline_bytes;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(Buffers::of(entry, 0).bytes(), hw::kMaxMessageBytes + 1));
}

SendRequest request_of(const Qp& qp, const hw::SendWqe& entry) {
  SendRequest request{entry.wr_id,      entry.opcode,         entry.flags,
                      Status::kSuccess, request_bytes(entry), qp.next_psn};
  if (!is_inline(entry)) request.buffers = Buffers::of(entry, qp.asid);
  request.psns = is_atomic(entry.opcode) ? 1 : packets_for(request.bytes, qp.mtu_bytes);
  if (is_local(entry.opcode)) request.psns = 0;
  return request;
}

LocalError check(const Qp& qp, const hw::SendWqe& entry, const SendRequest& request,
                 std::uint64_t capabilities) {
  const Operation operation = meaning_of(entry.opcode).operation;
  const bool on_window = entry.opcode >= Opcode::kLocalInvalidate;
  if (entry.opcode > Opcode::kSendInvalidate)
    return {Status::kLocalQpOperation, "its opcode is unknown"};
  if (qp.type == QpType::kUd && (operation != Operation::kSend || on_window)) {
    return {Status::kLocalQpOperation, "a UD QP can only send"};
  }
  if (!qp.reliable() && (request.wants_answer() || entry.opcode == Opcode::kSendInvalidate)) {
    return {Status::kLocalQpOperation, "UC has no reads, atomics or sends with invalidate"};
  }
  std::uint64_t needed =
      capabilities_for({.service = qp.service(), .operation = operation, .invalidate = on_window});
  if (entry.opcode == Opcode::kBindWindow &&
      (entry.bind.access & hw::regs::access::kZeroBased) != 0)
    needed |= hw::capability::kZeroBasedRegions;
  if ((needed & ~capabilities) != 0) {
    return {Status::kLocalQpOperation, "its operation is switched off on this card"};
  }
  if (is_local(entry.opcode)) return {};
  if (request.wants_answer() && qp.max_reads_and_atomics == 0) {
    return {Status::kLocalQpOperation, "reads and atomics need a max_rd_atomic of at least 1"};
  }
  if (is_inline(entry) ? request.wants_answer() || entry.inline_bytes > hw::kMaxInlineBytes
                       : entry.sge_count > hw::kMaxSges) {
    return {Status::kLocalQpOperation,
            "an entry takes 12 SGEs, or for a send or a write 192 inline bytes"};
  }
  if (request.bytes > (qp.type == QpType::kUd ? qp.mtu_bytes : hw::kMaxMessageBytes)) {
    return {Status::kLocalLength, "it is longer than 1 GiB, or on UD than the MTU"};
  }
  if (is_atomic(entry.opcode) && request.bytes != 8) {
    return {Status::kLocalLength, "an atomic needs exactly 8 bytes for its result"};
  }
  return {};
}

std::uint32_t describe_packet(PacketHeader& packet, const Qp& qp, const hw::SendWqe& entry,
                              const SendRequest& request) {
  const std::uint32_t number = psn::distance(request.first_psn, qp.next_psn);
  const std::uint32_t offset = number * qp.mtu_bytes;
  const bool last = request.wants_answer() || number + 1 == request.psns;
  const bool immediate =
      entry.opcode == Opcode::kWriteImmediate || entry.opcode == Opcode::kSendImmediate;
  const bool invalidate = last && entry.opcode == Opcode::kSendInvalidate;

  packet.kind = PacketKind::kStandard;
  packet.psn = qp.next_psn;
  packet.address = entry.remote_address + offset;
  packet.key = invalidate ? entry.immediate : entry.remote_key;
  packet.message_bytes = request.bytes - offset;
  packet.payload_bytes =
      request.wants_answer() ? 0 : std::min(request.bytes - offset, qp.mtu_bytes);
  packet.standard = {
      .opcode = {qp.service(), meaning_of(entry.opcode).operation,
                 request.wants_answer() || number == 0, last, last && immediate, invalidate},
      .solicited = last && (entry.flags & hw::send_flag::kSolicited) != 0,
      .immediate = entry.immediate,
      .srq = entry.remote_number & psn::kMask};

  if (qp.type == QpType::kUd) {
    packet.destination_mac = formats::get(entry.datagram.mac, {0, 48});
    packet.dscp = static_cast<std::uint8_t>(formats::get(entry.datagram.mac, {50, 6}));
    packet.hop_limit = hop_limit_of(entry.datagram.mac >> 56);
    packet.destination_ip = entry.datagram.ipv4;
    packet.ip_kinds = entry.ip_kinds;
    packet.destination_qpn = entry.remote_number & psn::kMask;
    packet.standard.qkey = (entry.datagram.qkey & kOwnQkey) != 0 ? qp.qkey : entry.datagram.qkey;
  } else if (packet.standard.opcode.is_atomic()) {
    packet.standard.compare = entry.opcode == Opcode::kCompareSwap ? entry.atomic.compare : 0;
    packet.standard.atomic_value = entry.atomic.swap_or_add;
  }
  return offset;
}

}  // namespace hblsim::next
