#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "formats/next/rings.h"
#include "sim/probes/wording.h"

namespace hblsim {
namespace {

namespace hw = formats::next;
namespace roce = formats::roce;

template <class Code>
std::string name_of(Code code, std::initializer_list<const char*> names) {
  const auto index = static_cast<unsigned>(code);
  if (index < names.size()) return fmt::format("{}", names.begin()[index]);
  return fmt::format("{:#x}", index);
}

template <class Entry>
Entry copy_of(std::span<const std::uint8_t> raw) {
  Entry entry{};
  std::memcpy(&entry, raw.data(), std::min(raw.size(), sizeof entry));
  return entry;
}

const char* name_of(roce::Operation operation) {
  switch (operation) {
    case roce::Operation::kSend:
      return "send";
    case roce::Operation::kWrite:
      return "write";
    case roce::Operation::kRead:
      return "read";
    case roce::Operation::kReadResponse:
      return "read-response";
    case roce::Operation::kAck:
      return "ack";
    case roce::Operation::kAtomicAck:
      return "atomic-ack";
    case roce::Operation::kCompareSwap:
      return "compare-swap";
    case roce::Operation::kFetchAdd:
      return "fetch-add";
  }
  return "unknown";
}

std::string describe_doorbell(unsigned user, std::span<const std::uint8_t> doorbell) {
  return fmt::format(
      "user {} {}={} pi={}", user,
      name_of(formats::get(doorbell, hw::doorbell::kKind), {"qp", "receive_queue", "tag_ops"}),
      formats::get(doorbell, hw::doorbell::kNumber), formats::get(doorbell, hw::doorbell::kIndex));
}

std::string describe_wqe(std::span<const std::uint8_t> entry) {
  const auto wqe = copy_of<hw::SendWqe>(entry);
  std::string text = fmt::format(
      "{} wr_id={:#x} flags={:#x}",
      name_of(wqe.opcode, {"write", "write-imm", "send", "send-imm", "read", "compare-swap",
                           "fetch-add", "invalidate", "bind", "send-invalidate"}),
      wqe.wr_id, wqe.flags);
  if (wqe.opcode == hw::Opcode::kLocalInvalidate || wqe.opcode == hw::Opcode::kSendInvalidate) {
    text += fmt::format(" rkey={:#x}", wqe.immediate);
  } else if (wqe.opcode != hw::Opcode::kSend && wqe.opcode != hw::Opcode::kSendImmediate) {
    text += fmt::format(" remote={:#x} rkey={:#x}", wqe.remote_address, wqe.remote_key);
  }
  if (wqe.remote_number != 0) text += fmt::format(" remote_number={}", wqe.remote_number);
  if ((wqe.flags & hw::send_flag::kInline) != 0)
    return text + fmt::format(" inline={}", wqe.inline_bytes);
  for (const hw::Sge& sge :
       std::span(wqe.sges).first(std::min<unsigned>(wqe.sge_count, hw::kMaxSges))) {
    text += fmt::format(" sge={:#x}+{},{:#x}", sge.address, sge.bytes, sge.key);
  }
  return text;
}

std::string describe_cqe(unsigned cq, std::span<const std::uint8_t> entry) {
  const auto cqe = copy_of<hw::Cqe>(entry);
  const auto opcode = static_cast<unsigned>(cqe.opcode);
  const auto receive = static_cast<unsigned>(hw::Completed::kReceive);
  return fmt::format(
      "cq {} {} qp={} wr_id={:#x} status={} bytes={} flags={:#x}", cq,
      opcode < receive
          ? name_of(opcode,
                    {"send", "write", "read", "compare-swap", "fetch-add", "bind", "invalidate"})
          : name_of(opcode - receive, {"receive", "receive-write-imm", "tag-add", "tag-delete",
                                       "tag-sync", "tag-receive", "no-tag"}),
      cqe.qpn, cqe.wr_id, static_cast<unsigned>(cqe.status), cqe.bytes, cqe.flags);
}

std::string describe_packet(const PacketHeader& packet) {
  if (packet.kind == PacketKind::kCnp) return fmt::format("cnp dest_qp={}", packet.destination_qpn);
  const roce::Opcode& opcode = packet.standard.opcode;
  std::string text =
      fmt::format("{} opcode={:#04x} dest_qp={} psn={} bytes={}", name_of(opcode.operation),
                  opcode.code(), packet.destination_qpn, packet.psn, packet.payload_bytes);
  if (opcode.has_xrceth()) text += fmt::format(" srq={}", packet.standard.srq);
  if (opcode.has_reth() || opcode.is_atomic()) {
    text += fmt::format(" address={:#x} key={:#x} length={}", packet.address, packet.key,
                        packet.message_bytes);
  }
  if (opcode.invalidate) text += fmt::format(" invalidate={:#x}", packet.key);
  if (opcode.has_aeth())
    text += fmt::format(" syndrome={:#x} msn={}", packet.syndrome, packet.standard.msn);
  return text + (packet.ack_request ? " ackreq" : "") + (packet.corrupted ? " corrupted" : "");
}

}  // namespace

const Wording kNextWording{describe_doorbell, describe_wqe, describe_cqe, describe_packet};

}  // namespace hblsim
