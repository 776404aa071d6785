#include "sim/gaudi/chip_rules.h"

#include <cstring>
#include <stdexcept>

namespace hblsim {
namespace {

using formats::get;
using enum QpError;
namespace opcode = formats::opcode;
namespace swqe = formats::swqe;
namespace rwqe = formats::rwqe;
namespace wq_type = formats::wq_type;

constexpr std::uint32_t kMaxMessageBytes = 1U << 30;
constexpr std::uint32_t kWriteRendezvousBytes = swqe::kBytes - swqe::kInlineOffset;

bool is_stride(unsigned code) {
  return code == opcode::kLocalStride || code == opcode::kStride || code == opcode::kDualStride;
}

Verb verb_of(unsigned code) {
  switch (code) {
    case opcode::kNop:
      return Verb::kNop;
    case opcode::kWriteRendezvous:
      return Verb::kWriteRendezvous;
    case opcode::kReadRendezvous:
      return Verb::kReadRendezvous;
    case opcode::kFetchAdd:
      return Verb::kFetchAdd;
    default:
      return Verb::kWrite;
  }
}

void decode_strides(unsigned code, SendWork& work, ErrorPicker& errors) {
  const auto stride = [&](formats::Field field) { return get<std::uint32_t>(work.raw, field); };
  const auto count = [&](formats::Field field) { return get<std::uint16_t>(work.raw, field); };
  const StrideShape all{
      {stride(swqe::kStride1), stride(swqe::kStride2), stride(swqe::kStride3),
       stride(swqe::kStride4)},
      {count(swqe::kCount1), count(swqe::kCount2), count(swqe::kCount3), count(swqe::kCount4)},
      stride(swqe::kStrideSize)};
  const auto half = [&](unsigned first) {
    return StrideShape{{all.strides[first], all.strides[first + 1], 0, 0},
                       {all.counts[first], all.counts[first + 1], 1, 1},
                       all.run_bytes};
  };
  work.local_stride = code == opcode::kDualStride ? half(0) : all;
  if (code != opcode::kLocalStride)
    work.remote_stride = code == opcode::kDualStride ? half(2) : all;

  errors.fail_if(work.wire_bytes == 0, kStrideEmpty);
  errors.fail_if(work.wire_bytes > kMaxMessageBytes, kStrideTooLarge);
  errors.fail_if(work.wire_bytes < all.run_bytes, kSizeBelowStride);
  errors.fail_if(all.run_bytes == 0, kStrideSizeZero);
}

void decode_inline(unsigned code, const QueueFacts& queue, SendWork& work, ErrorPicker& errors) {
  work.inline_offset = swqe::kInlineOffset;
  if (code == opcode::kWrite) {
    // The data takes the place of the remote address, the tag and the completion.
    work.remote_address = get(work.raw, swqe::kInlineRemoteAddress);
    work.signal.reset();
    const std::size_t room = queue.send_entry_bytes() - swqe::kInlineOffset;
    errors.fail_if(errors.checks().legacy ? work.wire_bytes != room : work.wire_bytes > room,
                   kInlineSize);
  } else if (code != opcode::kWriteRendezvous) {
    errors.fail_if(true, code == opcode::kReadRendezvous ? kInlineReadRendezvous : kInlineOpcode);
    // Where that is no error, the bit is ignored.
    if (!errors.checks().on(kInlineOpcode)) work.inline_offset.reset();
  }
}

// A rendezvous request carries a piece of its own SWQE, and the peer does the rest.
void make_request(const QueueFacts& queue, SendWork& work) {
  if (work.verb == Verb::kReadRendezvous) {
    work.inline_offset = 0;
    work.wire_bytes = queue.send_entry_bytes();
  }
  work.signal.reset();
  work.reduction.reset();
  work.down_convert = formats::reduction::DownConvert::kNone;
}

}  // namespace

ChipRules::ChipRules(Checks checks, const Limits& limits) : checks_(checks), limits_(limits) {
  if (!checks.legacy) return;
  constexpr std::uint16_t kWrites = opcodes({2, 3, 4, 8});
  limits_ = {.write_wq_opcodes = static_cast<std::uint16_t>(limits.write_wq_opcodes | kWrites),
             .read_wq_opcodes = kWrites,
             .rendezvous_wq_opcodes = kWrites,
             .widening_opcodes = opcodes({2, 6}),
             .least_log_peer_ring = 2,
             .wide_write_rendezvous_bytes = kWriteRendezvousBytes};
}

const ChipRules& ChipRules::of(Chip chip, bool legacy_checks) {
  if (chip == Chip::kNext) throw std::invalid_argument("next does not follow a Gaudi's rules");
  return chip == Chip::kGaudi2 ? gaudi2(legacy_checks) : gaudi3(legacy_checks);
}

std::uint32_t ChipRules::write_rendezvous_bytes(bool wide_entries) const {
  return wide_entries ? limits_.wide_write_rendezvous_bytes : kWriteRendezvousBytes;
}

// The drivers' sets also have opcode 1, a raw Ethernet send, which is not modelled. They lack the
// NOP, which is taken to be exempt.
bool ChipRules::takes_opcode(unsigned type, unsigned code) const {
  const unsigned taken = type == wq_type::kWrite        ? limits_.write_wq_opcodes
                         : type == wq_type::kRendezvous ? limits_.rendezvous_wq_opcodes
                                                        : limits_.read_wq_opcodes;
  return code == opcode::kNop || (taken >> code & 1) != 0;
}

void ChipRules::check_size(const QueueFacts& queue, const SendWork& work,
                           ErrorPicker& errors) const {
  const std::uint32_t size = work.wire_bytes;
  if (work.verb == Verb::kWrite) {
    errors.fail_if(size == 0, kWriteEmpty);
    errors.fail_if(size > kMaxMessageBytes, kWriteTooLarge);
  } else if (is_rendezvous(work.verb)) {
    errors.fail_if(size == 0, kRendezvousEmpty);
    errors.fail_if(queue.log_peer_ring < limits_.least_log_peer_ring, kPeerRingTooSmall);
    errors.fail_if(
        work.verb == Verb::kWriteRendezvous && size != write_rendezvous_bytes(queue.wide_entries),
        kWriteRendezvousSize);
    errors.fail_if(work.verb == Verb::kReadRendezvous && size > kMaxMessageBytes,
                   kReadRendezvousSize);
  }
}

void ChipRules::check_reduction(unsigned code, const SendWork& work, ErrorPicker& errors) const {
  const std::uint32_t element = element_bytes(work.reduction->type);
  errors.fail_if(element == 0, kReductionUndefined);
  if (element == 0) return;
  if (widens(work.reduction->type)) {
    const bool source_aligned = work.inline_offset || work.local_address % 2 == 0;
    errors.fail_if(!source_aligned || work.wire_bytes % 2 != 0 || work.remote_address % 4 != 0,
                   kWideningMisaligned);
    errors.fail_if((limits_.widening_opcodes >> code & 1) == 0, kWideningOpcode);
  }
  const std::uint32_t run = work.remote_stride ? work.remote_stride->run_bytes : 0;
  errors.fail_if(work.wire_bytes % element != 0 || run % element != 0, kPartialElement);
}

QpError ChipRules::ring_doorbell(RequesterContext& qp, std::uint32_t pi, std::uint32_t asid) const {
  if (!qp.valid) return kDoorbellInvalidQp;
  ErrorPicker errors(checks_);
  errors.fail_if(qp.asid != asid, kDoorbellAsid);
  errors.fail_if(qp.trust != 0, kDoorbellTrust);
  errors.fail_if(!pi_in_range(qp, pi), kDoorbellIndex);
  errors.fail_if(qp.wq_type == wq_type::kRead, kDoorbellReadWq);
  if (errors.error() == kNone) qp.local_pi = pi;
  return errors.error();
}

SendWork ChipRules::decode_send(Raw entry, const QueueFacts& queue, std::uint32_t index) const {
  SendWork work{.raw = {}, .index = index};
  std::memcpy(work.raw.data(), entry.data(), queue.send_entry_bytes());
  ErrorPicker errors(checks_);

  auto code = get<unsigned>(work.raw, swqe::kOpcode);
  // A read endpoint runs its peer's request as the write that answers it.
  if (queue.wq_type == wq_type::kRead && code == opcode::kReadRendezvous) code = opcode::kWrite;
  if (code > 15) {
    errors.fail_if(true, kOpcodeAbove15);
  } else if (!takes_opcode(queue.wq_type, code)) {
    errors.fail_if(is_rendezvous(verb_of(code)), kRendezvousOnWrongWq);
    errors.fail_if(queue.wq_type == wq_type::kRendezvous, kOpcodeRendezvousWq);
    errors.fail_if(queue.wq_type == wq_type::kRead, kOpcodeReadWq);
    errors.fail_if(queue.wq_type != wq_type::kRendezvous && queue.wq_type != wq_type::kRead,
                   kOpcodeWriteWq);
  }
  if (errors.error() != kNone) {
    work.error = errors.error();
    return work;
  }

  work.verb = verb_of(code);
  work.ack_request = get<bool>(work.raw, swqe::kAckRequest);
  work.wire_bytes = get<std::uint32_t>(work.raw, swqe::kSize);
  work.local_address = get(work.raw, swqe::kLocalAddress);
  work.remote_address = get(work.raw, swqe::kRemoteAddress);
  if (get(work.raw, swqe::kCompletionType) != 0) {
    work.signal = {get<std::uint32_t>(work.raw, swqe::kSignalWord),
                   get<std::uint32_t>(work.raw, swqe::kTag)};
  }

  if (!is_stride(code)) {
    check_size(queue, work, errors);
  } else if (queue.wide_entries) {
    decode_strides(code, work, errors);
  } else {
    errors.fail_if(work.wire_bytes == 0, kStrideEmpty);
    errors.fail_if(work.wire_bytes > kMaxMessageBytes, kStrideTooLarge);
    errors.fail_if(true, kStrideInNarrowWq);
  }
  if (get<bool>(work.raw, swqe::kInline)) decode_inline(code, queue, work, errors);
  decode_own_send(queue, work, errors);
  if (work.reduction) check_reduction(code, work, errors);
  if (is_rendezvous(work.verb)) make_request(queue, work);

  work.error = errors.error();
  work.undefined = errors.undefined();
  return work;
}

RetireWork ChipRules::decode_receive(Raw entry, const QueueFacts& queue,
                                     std::uint32_t index) const {
  const auto code = get<unsigned>(entry, rwqe::kOpcode);
  RetireWork work{.verb = verb_of(code), .wire_bytes = get<std::uint32_t>(entry, rwqe::kSize)};
  work.signal.cqe = (get(entry, rwqe::kCompletionType) & formats::completion::kCqe) != 0;
  work.signal.tag = get<std::uint32_t>(entry, rwqe::kTag);
  decode_own_receive(entry, work);

  ErrorPicker errors(checks_);
  errors.fail_if(queue.check_index && get(entry, rwqe::kIndex) != queue.ring.slot(index) % 256,
                 kReceiveIndex);
  errors.fail_if(!takes_opcode(queue.wq_type, code), queue.wq_type == wq_type::kRendezvous
                                                         ? kReceiveOpcodeRendezvousWq
                                                         : kReceiveOpcodeWriteWq);
  if (work.verb == Verb::kWrite) {
    const bool stride = is_stride(code);
    errors.fail_if(work.wire_bytes == 0, stride ? kReceiveStrideEmpty : kReceiveWriteEmpty);
    errors.fail_if(work.wire_bytes > kMaxMessageBytes,
                   stride ? kReceiveStrideTooLarge : kReceiveWriteTooLarge);
  }
  work.error = errors.error();
  return work;
}

formats::Bytes<formats::cqe::kBytes> ChipRules::encode_cqe(const Completion& completion) const {
  namespace cqe = formats::cqe;
  formats::Bytes<cqe::kBytes> raw{};
  formats::set(raw, cqe::kQpn, completion.qpn);
  formats::set(raw, cqe::kRequester, completion.requester ? 1 : 0);
  formats::set(raw, cqe::kValid, 1);
  formats::set(raw, cqe::kWqeIndex, completion.wqe_index);
  formats::set(raw, cqe::kTag, completion.tag);
  formats::set(raw, cqe::kData, completion.data);
  return raw;
}

}  // namespace hblsim
