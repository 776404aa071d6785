// Work queue entries as the reference reads them. It spells out its own bit positions, syndromes
// and arithmetic, so that it shares no mistake with formats/ or sim/chips.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>

#include "testbench/driver/work_request.h"

namespace hblsim::stress::reference {

// The outcome depends on timing, or on something that the hardware's description leaves open.
struct Unpredictable : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Of the rules that are broken, the hardware reports the one with the lowest syndrome.
class Verdict {
 public:
  static constexpr std::uint32_t kUnchecked = ~0U;

  explicit Verdict(Chip chip) : chip_(chip) {}
  // A rule that the drivers leave unchecked on these chips, and whose breach has no known outcome.
  void unchecked(bool broken, bool on_gaudi2, bool on_gaudi3) {
    undefined_ |= broken && (chip_ == Chip::kGaudi2 ? on_gaudi2 : on_gaudi3);
  }
  bool undefined() const { return undefined_; }
  void rule(bool broken, std::uint32_t gaudi2, std::uint32_t gaudi3) {
    if (broken) lowest_ = std::min(lowest_, chip_ == Chip::kGaudi2 ? gaudi2 : gaudi3);
  }
  std::optional<std::uint32_t> syndrome() const {
    return lowest_ == kUnchecked ? std::nullopt : std::optional(lowest_);
  }

 private:
  Chip chip_;
  std::uint32_t lowest_ = kUnchecked;
  bool undefined_ = false;
};

enum Opcode : unsigned {
  kNop = 0,
  kWrite = 2,
  kGather = 3,
  kStride = 4,
  kOffer = 5,
  kRead = 6,
  kFetchAdd = 7,
  kDualStride = 8,
};
enum QueueType : unsigned { kWriteQueue = 1, kEndpointQueue = 2, kSenderQueue = 3 };

struct Queue {
  Chip chip;
  unsigned type;
  bool wide;
  bool checks_index;
  std::uint32_t peer_entries;
  bool plain;
  bool legacy;  // the checks are those of hblsim 0.1
};

struct Arithmetic {
  unsigned type;
  unsigned operation;
  unsigned rounding;

  unsigned source_bytes() const;  // 0 for an undefined type
  bool widens() const { return type >= 0xC; }
  unsigned target_bytes() const { return widens() ? 4 : source_bytes(); }
  // Nothing if a NaN, an infinity or a denormal number is involved.
  std::optional<std::uint32_t> apply(std::uint32_t target, std::uint32_t source) const;
};
std::optional<std::uint32_t> narrow_fp32(std::uint32_t fp32, bool to_bf16);

// Runs of `run` bytes; 0 for a linear walk.
struct Walk {
  std::uint64_t base = 0;
  std::uint32_t run = 0;
  std::array<std::uint32_t, 4> strides{};
  std::array<std::uint32_t, 4> counts{};

  std::uint64_t address(std::uint64_t byte) const;
};

struct Signal {
  bool cqe = false;
  std::uint32_t tag = 0;
  std::optional<std::uint32_t> sync_address;
  std::uint32_t sync_word = 0;
};

struct Send {
  Send(const bench::Entries& entries, const Queue& queue, std::uint32_t slot);

  bool is_rendezvous() const { return opcode == kOffer || opcode == kRead; }
  std::uint32_t wire_bytes() const { return narrow != 0 ? size / 2 : size; }

  formats::Bytes<64> raw;
  std::optional<std::uint32_t> syndrome;
  unsigned opcode;
  bool is_inline;
  bool wrong_index = false;
  std::uint32_t size;
  Walk from;
  Walk to;
  std::optional<Arithmetic> arithmetic;
  unsigned narrow = 0;  // 2: to FP16, 3: to BF16
  Signal signal;
};

struct Receive {
  Receive(const bench::Entries& entries, const Queue& queue, std::uint32_t slot);

  std::optional<std::uint32_t> syndrome;
  unsigned opcode;
  std::uint32_t size;
  Signal signal;
};

std::uint64_t packets(unsigned opcode, std::uint32_t wire_bytes, std::uint32_t mtu_bytes);

}  // namespace hblsim::stress::reference
