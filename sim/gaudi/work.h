// The chip-neutral descriptors that pass between engines.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "formats/wqe.h"
#include "sim/core/packet.h"
#include "sim/gaudi/qp_error.h"

namespace hblsim {

// How a work queue's indices count.
struct RingShape {
  std::uint32_t entries;
  std::uint32_t modulus;   // where indices wrap
  std::uint32_t capacity;  // the most entries outstanding

  std::uint32_t slot(std::uint32_t index) const { return index % entries; }
  std::uint32_t next(std::uint32_t index) const { return index + 1 >= modulus ? 0 : index + 1; }
  std::uint32_t distance(std::uint32_t from, std::uint32_t to) const {
    return to >= from ? to - from : to + modulus - from;
  }
};

// What the checks on an entry need to know of its queue.
struct QueueFacts {
  RingShape ring;
  std::uint8_t wq_type;
  std::uint8_t log_peer_ring;
  bool wide_entries;
  bool check_index;

  std::uint32_t send_entry_bytes() const {
    return wide_entries ? formats::swqe::kWideBytes : formats::swqe::kBytes;
  }
};

enum class Verb : std::uint8_t { kNop, kWrite, kWriteRendezvous, kReadRendezvous, kFetchAdd };

constexpr bool is_rendezvous(Verb verb) {
  return verb == Verb::kWriteRendezvous || verb == Verb::kReadRendezvous;
}

constexpr bool is_rendezvous(PacketKind kind) {
  return kind == PacketKind::kWriteRendezvous || kind == PacketKind::kReadRendezvous;
}

// The reduction that a send entry asks for, unchecked.
inline std::optional<Reduction> reduction_in(std::span<const std::uint8_t> entry,
                                             const formats::reduction::Fields& fields) {
  using namespace formats::reduction;
  using formats::get;
  if (!get<bool>(entry, fields.enable)) return std::nullopt;
  return Reduction{get<Type>(entry, fields.type), get<Operation>(entry, fields.operation),
                   get<Rounding>(entry, fields.rounding)};
}

// The PSNs that a message takes.
constexpr std::uint32_t psn_span(Verb verb, std::uint32_t wire_bytes, std::uint32_t mtu_bytes) {
  if (verb == Verb::kNop) return 0;
  if (verb != Verb::kWrite || wire_bytes == 0) return 1;
  return (wire_bytes - 1) / mtu_bytes + 1;
}

// A send entry, decoded. If `error` is set, only `index` and `raw` mean anything else.
struct SendWork {
  formats::Bytes<formats::swqe::kWideBytes> raw;
  std::uint32_t index = 0;
  QpError error = QpError::kNone;
  Verb verb = Verb::kNop;
  bool ack_request = false;
  bool down_converts() const { return down_convert != formats::reduction::DownConvert::kNone; }

  std::uint32_t wire_bytes = 0;
  std::uint64_t local_address = 0;
  std::uint64_t remote_address = 0;
  std::optional<std::uint8_t> inline_offset;  // the payload is in `raw`, from here
  std::optional<StrideShape> local_stride;
  std::optional<StrideShape> remote_stride;
  std::optional<Reduction> reduction;
  formats::reduction::DownConvert down_convert = formats::reduction::DownConvert::kNone;
  std::optional<RemoteSignal> signal;
  std::optional<std::uint32_t> peer_entry;  // a rendezvous' target, where software numbers them
  std::uint32_t operand = 0;                // of a fetch-add
};

struct SyncWrite {
  std::uint32_t address;  // an offset from the register base
  std::uint32_t word;
};

// What one end does when a message is complete.
struct Signal {
  std::optional<SyncWrite> sync;
  bool cqe = false;
  std::uint32_t tag = 0;
};

// A receive entry, decoded.
struct RetireWork {
  QpError error = QpError::kNone;
  Verb verb = Verb::kNop;
  std::uint32_t wire_bytes = 0;
  Signal signal;
  std::optional<std::uint8_t> result_address;  // which one a fetch-add's result also goes to
};

struct Completion {
  std::uint32_t qpn;
  bool requester;
  std::uint32_t wqe_index;
  std::uint32_t tag;
  std::uint32_t data;
};

}  // namespace hblsim
