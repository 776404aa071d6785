#include "testbench/stress/reference/entry.h"

#include <algorithm>
#include <span>

namespace hblsim::stress::reference {
namespace {

constexpr std::uint32_t kNo = Verdict::kUnchecked;
constexpr std::uint32_t kTx = 0x280;
constexpr std::uint32_t kRx = 0x300;
constexpr std::uint32_t kMaxBytes = 1U << 30;

struct Bits {
  std::uint32_t operator()(unsigned first, unsigned last) const {
    std::uint32_t value = 0;
    for (unsigned bit = last + 1; bit-- > first;)
      value = value << 1 | (bytes[bit / 8] >> bit % 8 & 1);
    return value;
  }
  bool operator()(unsigned bit) const { return (*this)(bit, bit) != 0; }
  std::uint32_t word(unsigned n) const { return (*this)(32 * n, 32 * n + 31); }
  std::uint64_t words(unsigned n) const { return std::uint64_t{word(n + 1)} << 32 | word(n); }

  std::span<const std::uint8_t> bytes;
};

bool is_stride(unsigned opcode) {
  return opcode == kGather || opcode == kStride || opcode == kDualStride;
}

bool allowed(const Queue& queue, unsigned opcode) {
  const bool gaudi2 = queue.chip == Chip::kGaudi2;
  if (opcode == kNop || opcode == kWrite) return true;
  if (opcode == kDualStride) return queue.legacy || !gaudi2;
  if (is_stride(opcode)) return queue.legacy || gaudi2 || queue.type != kSenderQueue;
  if (queue.type != kWriteQueue) return false;
  return opcode == kOffer || opcode == kRead || (opcode == kFetchAdd && !gaudi2);
}

// `at` is the first bit of the word that names the sync object.
Signal read_signal(Chip chip, Bits bits, unsigned at, std::uint32_t tag, bool in_rwqe) {
  constexpr std::uint32_t kAdd = 1U << 31;
  Signal signal{.cqe = bits(at + 31), .tag = tag};
  if (!bits(at + 30)) return signal;
  if (chip == Chip::kGaudi2) {
    signal.sync_address = bits(at, at + 26);
    const bool adds = bits(in_rwqe ? 31 : at + 29);
    signal.sync_word = adds ? kAdd | bits(at + 27, at + (in_rwqe ? 29 : 28)) : tag;
    return signal;
  }
  signal.sync_address = formats::gaudi3::sync_object_address(bits(at + 14, at + 16), bits(at + 13),
                                                             bits(at, at + 12));
  const std::array<std::uint32_t, 4> commands{0, tag & 0xFF'FFFF, kAdd | 1, kAdd | 0xFF'FFFF};
  signal.sync_word = commands[bits(at + 28, at + 29)] | bits(at + 27, at + 27) << 24;
  return signal;
}

void read_walks(Bits bits, Send& send) {
  Walk& from = send.from;
  from.run = bits.word(14);
  for (unsigned k = 0; k < 4; ++k) {
    from.strides[k] = bits.word(8 + k);
    from.counts[k] = bits(384 + 16 * k, 399 + 16 * k);
  }
  if (send.opcode == kStride) send.to = {send.to.base, from.run, from.strides, from.counts};
  if (send.opcode != kDualStride) return;
  send.to = {
      send.to.base, from.run, {from.strides[2], from.strides[3]}, {from.counts[2], from.counts[3]}};
  from.counts[2] = from.counts[3] = 1;
}

// The rules that hblsim 0.1 had, and the drivers leave off.
void check_legacy_size(const Send& send, const Queue& queue, Verdict& verdict) {
  const std::uint32_t size = send.size;
  if (send.opcode == kWrite) {
    verdict.rule(size == 0, 0x84, kNo);
    verdict.rule(size > kMaxBytes, 0x88, kTx + 8);
    verdict.rule(send.is_inline && size != (queue.wide ? 48 : 16), 0x8D, kTx + 13);
  } else if (is_stride(send.opcode)) {
    verdict.rule(size == 0, 0x85, kNo);
    verdict.rule(size > kMaxBytes, 0x89, kTx + 9);
    verdict.rule(size < send.from.run, 0x92, kTx + 16);
    verdict.rule(send.from.run == 0, 0xBB, kTx + 61);
  }
  verdict.rule(send.opcode == kRead && size > kMaxBytes, 0x8C, kTx + 12);
}

void check_rendezvous(const Send& send, const Queue& queue, Verdict& verdict) {
  const bool gaudi2 = queue.chip == Chip::kGaudi2;
  const std::uint32_t least_entries = gaudi2 ? 32 : 16;
  const std::uint32_t wide_bytes = gaudi2 ? 48 : 28;
  verdict.rule(send.size == 0, 0x87, queue.legacy ? kNo : kTx + 7);
  verdict.rule(queue.peer_entries < (queue.legacy ? 4 : least_entries), 0x8A, kTx + 10);
  verdict.rule(
      send.opcode == kOffer && send.size != (queue.wide && !queue.legacy ? wide_bytes : 16), 0x8B,
      kTx + 11);
}

void check_size(const Send& send, const Queue& queue, Verdict& verdict) {
  if (queue.legacy) check_legacy_size(send, queue, verdict);
  if (send.opcode == kWrite) {
    verdict.unchecked(send.is_inline && send.size > (queue.wide ? 48 : 16), true, true);
  } else if (is_stride(send.opcode)) {
    verdict.rule(!queue.wide, 0x8F, kTx + 14);
    verdict.unchecked(send.from.run == 0, true, true);
  } else if (send.is_rendezvous()) {
    check_rendezvous(send, queue, verdict);
  } else if (send.opcode == kFetchAdd) {
    verdict.rule(send.size != 0, kNo, kTx + 57);
    verdict.rule(send.to.base % 4 != 0, kNo, kTx + 58);
  }
  if (!send.is_inline || send.opcode == kWrite || send.opcode == kOffer) return;
  verdict.rule(send.opcode == kRead, queue.legacy ? 0xB5 : 0xA5, kTx + 56);
  verdict.rule(send.opcode != kRead, queue.legacy ? 0xBA : 0xAB, queue.legacy ? kTx + 3 : kNo);
  verdict.unchecked(true, false, true);
}

void read_flags(Bits bits, const Queue& queue, std::uint32_t slot, Send& send, Verdict& verdict) {
  if (queue.chip == Chip::kGaudi2) {
    send.wrong_index =
        bits(8, 15) != slot % 256 && send.opcode != kNop && queue.type != kEndpointQueue;
    verdict.rule(bits(7), 0x90, kNo);
    verdict.rule(send.wrong_index && queue.checks_index, 0x91, kNo);
    verdict.rule(queue.legacy && !bits(16) && bits(17, 28) != 0, 0xB4, kNo);
    verdict.rule(bits(29), queue.legacy ? 0xBC : 0xAD, kNo);
    if (bits(16)) send.arithmetic = {bits(17, 20), bits(21, 22), bits(23, 24)};
    return;
  }
  const bool widens = bits(16) && (bits(22, 25) == 0xC || bits(22, 25) == 0xD);
  verdict.rule(queue.plain && bits(0, 4) != kNop && bits(0, 4) != kWrite, kNo, kTx + 22);
  verdict.rule(queue.plain && (bits(26, 27) != 0 || widens), kNo, kTx + 23);
  // A read keeps a number in bit 7.
  verdict.rule(bits(28) || (bits(7) && bits(0, 4) != kRead), kNo, kTx + 60);
  if (send.opcode == kFetchAdd) return;
  if (bits(16)) send.arithmetic = {bits(22, 25), bits(17, 19), bits(20, 21)};
  send.narrow = bits(26, 27);
  verdict.rule(send.narrow == 1, kNo, kTx + 60);
  const bool misaligned = send.narrow != 0 && (send.size | send.from.base) % 4 != 0;
  verdict.rule(queue.legacy && misaligned, kNo, kTx + 24);
  verdict.unchecked(misaligned, false, true);
}

void check_arithmetic(const Send& send, bool legacy, Verdict& verdict) {
  const Arithmetic& arithmetic = *send.arithmetic;
  const unsigned element = arithmetic.source_bytes();
  verdict.rule(element == 0 || (arithmetic.operation > 3 && arithmetic.operation != 7),
               legacy ? 0xBA : 0xAB, kTx + 60);
  if (element == 0) return;
  const bool partial = (send.wire_bytes() | send.to.run) % element != 0;
  verdict.rule(legacy && partial, 0xBB, kTx + 61);
  verdict.unchecked(partial, true, true);
  if (!arithmetic.widens()) return;
  const bool misaligned = (send.from.base | send.wire_bytes()) % 2 != 0 || send.to.base % 4 != 0;
  verdict.rule(misaligned, 0x93, legacy ? kTx + 17 : kNo);
  verdict.unchecked(misaligned, false, true);
  verdict.rule(legacy ? send.opcode != kWrite && send.opcode != kRead : send.opcode == kNop, 0x94,
               kTx + 18);
}

}  // namespace

std::uint64_t Walk::address(std::uint64_t byte) const {
  if (run == 0) return base + byte;
  std::uint64_t address = base + byte % run;
  std::uint64_t number = byte / run;
  for (unsigned k = 0; k < 4; ++k) {
    const std::uint64_t count = std::max(counts[k], 1U);
    address += number % count * strides[k];
    number /= count;
  }
  return address;
}

Send::Send(const bench::Entries& entries, const Queue& queue, std::uint32_t slot)
    : raw(entries.send) {
  const Bits bits{raw};
  opcode = bits(0, 4);
  if (opcode == kRead && queue.type == kEndpointQueue) opcode = kWrite;
  is_inline = bits(30);
  size = bits.word(1);

  // With no meaning for the opcode, the other fields have none either.
  Verdict verdict(queue.chip);
  verdict.rule(opcode > 15, queue.legacy ? 0xB1 : 0xA1, kTx + 59);
  if (opcode <= 15 && !allowed(queue, opcode)) {
    verdict.rule(is_rendezvous(), 0x46, kTx + 65);
    verdict.rule(queue.type == kWriteQueue, 0x80, kTx + 0);
    verdict.rule(queue.type == kSenderQueue, 0x81, kTx + 1);
    verdict.rule(queue.type == kEndpointQueue, 0x82, kTx + 2);
  }
  if ((syndrome = verdict.syndrome())) return;

  if (is_inline && opcode == kWrite) {
    to.base = bits.words(2);
  } else {
    from.base = is_inline ? 0 : bits.words(2);
    to.base = bits.words(4);
    signal = read_signal(queue.chip, bits, 224, bits.word(6), false);
  }
  if (is_stride(opcode) && queue.wide) read_walks(bits, *this);
  check_size(*this, queue, verdict);
  read_flags(bits, queue, slot, *this, verdict);
  if (arithmetic) check_arithmetic(*this, queue.legacy, verdict);
  syndrome = verdict.syndrome();
  if (!syndrome && verdict.undefined()) {
    throw Unpredictable(
        "the entry breaks a rule that the chip does not check, with no known outcome");
  }
}

Receive::Receive(const bench::Entries& entries, const Queue& queue, std::uint32_t slot) {
  const Bits bits{entries.receive};
  opcode = bits(0, 4);
  size = bits.word(2);
  signal = read_signal(queue.chip, bits, 32, bits.word(3), true);

  Verdict verdict(queue.chip);
  verdict.rule(queue.checks_index && bits(8, 15) != slot % 256, 0x11,
               queue.legacy ? kRx + 25 : kNo);
  verdict.rule(!allowed(queue, opcode) && queue.type == kWriteQueue, 0x12, kRx + 26);
  verdict.rule(!allowed(queue, opcode) && queue.type == kSenderQueue, 0x13, kRx + 27);
  if (queue.legacy) {
    verdict.rule(opcode == kWrite && size == 0, 0x15, kNo);
    verdict.rule(is_stride(opcode) && size == 0, 0x16, kNo);
    verdict.rule(opcode == kWrite && size > kMaxBytes, 0x17, kRx + 31);
    verdict.rule(is_stride(opcode) && size > kMaxBytes, 0x18, kRx + 32);
  }
  syndrome = verdict.syndrome();
}

std::uint64_t packets(unsigned opcode, std::uint32_t wire_bytes, std::uint32_t mtu_bytes) {
  if (opcode == kNop) return 0;
  if (opcode != kWrite && !is_stride(opcode)) return 1;
  return std::max<std::uint64_t>(1, (std::uint64_t{wire_bytes} + mtu_bytes - 1) / mtu_bytes);
}

}  // namespace hblsim::stress::reference
