// Decoded entries, which are the same for Gaudi2 and Gaudi3.
#pragma once

#include <cstdint>
#include <optional>

#include "formats/wqe.h"
#include "sim/core/packet.h"
#include "sim/gaudi/qp_error.h"
#include "sim/memory/reduction.h"
#include "sim/memory/sync_objects.h"
#include "sim/port/ring.h"

namespace hblsim {

// What the checks on an entry need to know of its queue.
struct QueueFacts {
  RingShape ring;
  std::uint8_t wq_type;
  std::uint8_t log_peer_ring;
  bool wide_entries;
  bool check_index;
  bool plain = false;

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
  QpError undefined = QpError::kNone;       // a broken rule that the chip lets pass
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
