// A QP's state on `next`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "congestion/dcqcn.h"
#include "formats/next/registers.h"
#include "formats/roce.h"
#include "sim/config/chip.h"
#include "sim/core/packet.h"

namespace hblsim::next {

namespace hw = formats::next;
namespace roce = formats::roce;
using hw::regs::QpState;
using hw::regs::QpType;

constexpr std::uint32_t index_after(std::uint32_t index, std::uint32_t count = 1) {
  return (index + count) & hw::kIndexMask;
}
constexpr std::uint32_t index_distance(std::uint32_t from, std::uint32_t to) {
  return (to - from) & hw::kIndexMask;
}
constexpr std::uint32_t packets_for(std::uint32_t bytes, std::uint32_t mtu_bytes) {
  return bytes == 0 ? 1 : (bytes - 1) / mtu_bytes + 1;
}

constexpr std::uint8_t hop_limit_of(std::uint64_t field) {
  const auto given = static_cast<std::uint8_t>(field);
  return given != 0 ? given : roce::kDefaultHopLimit;
}

constexpr bool is_doorbell(std::uint64_t address) {
  return address >= hw::regs::doorbell_page(0) &&
         address < hw::regs::doorbell_page(hw::regs::kUsers);
}

// The context, for both directions. It has no published layout, and lives behind the port's
// cache.
struct Qp {
  using Raw = formats::Bytes<hw::regs::kQpContextBytes>;
  static Qp decode(const Raw& raw) {
    Qp qp;
    std::memcpy(&qp, raw.data(), sizeof qp);
    return qp;
  }
  Raw encode() const {
    Raw raw{};
    std::memcpy(raw.data(), this, sizeof *this);
    return raw;
  }

  // A Gaudi's context has this as a field.
  static constexpr std::uint8_t scheduling_priority() { return 1; }

  Route route() const {
    return {.mac = destination_mac,
            .ip = destination_ipv4,
            .qpn = destination_qpn,
            .dscp = static_cast<std::uint8_t>(traffic_class >> 2),
            .hop_limit = hop_limit,
            .ip_kinds = ip_kinds};
  }
  roce::Service service() const {
    return type == QpType::kRc   ? roce::Service::kRc
           : type == QpType::kUc ? roce::Service::kUc
           : type == QpType::kUd ? roce::Service::kUd
                                 : roce::Service::kXrc;
  }
  bool reliable() const { return type != QpType::kUc && type != QpType::kUd; }
  bool receives() const { return state >= QpState::kRtr && state != QpState::kError; }
  bool sends() const { return state == QpState::kRts || state == QpState::kSqDrain; }
  bool flushes_sends() const { return state == QpState::kSqError || state == QpState::kError; }

  std::uint64_t send_address;
  std::uint64_t destination_mac;
  std::uint32_t destination_ipv4;
  std::uint32_t destination_qpn;
  std::uint32_t send_entries;
  std::uint32_t send_cq;
  std::uint32_t receive_cq;
  std::uint32_t receive_queue;
  std::uint32_t xrc_domain;
  std::uint32_t qkey;
  std::uint32_t asid;
  std::uint32_t user;
  std::uint32_t mtu_bytes;

  std::uint32_t pi;
  std::uint32_t execution_index;
  std::uint32_t ci;
  std::uint32_t start_psn;
  std::uint32_t next_psn;
  std::uint32_t first_unsent_psn;
  std::uint32_t oldest_unacked_psn;
  std::uint32_t expected_psn;
  std::uint32_t msn;
  std::uint32_t burst;
  std::uint32_t pacing_cycles;

  QpState state;
  QpType type;
  std::uint8_t access;
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
  formats::ip::Kinds ip_kinds;
  std::uint8_t timeout;
  std::uint8_t retry_count;
  std::uint8_t rnr_retry;
  std::uint8_t min_rnr_timer;
  std::uint8_t max_reads_and_atomics;
  std::uint8_t max_answers;  // the same, as responder
  std::uint8_t retries;
  std::uint8_t rnr_retries;
  std::uint8_t reads_and_atomics;  // outstanding
  bool signal_all;
  bool in_work;
  bool held;  // by a fence, by the limit on reads, or behind an entry that has failed
  bool awaits_rnr_timer;
  bool resending_reads;  // an answer went missing, and has been asked for again
  bool draining;
  bool nak_sent;
};
static_assert(sizeof(Qp) <= hw::regs::kQpContextBytes);

// A list of buffers, and the protection domain in which its keys count.
struct Buffers {
  static Buffers of(const auto& entry, std::uint64_t asid) {
    return {entry.sges, std::min<unsigned>(entry.sge_count, hw::kMaxSges),
            static_cast<std::uint32_t>(asid)};
  }
  std::uint64_t bytes() const {
    std::uint64_t total = 0;
    for (unsigned i = 0; i < count; ++i) total += sges[i].bytes;
    return total;
  }

  hw::Sges sges{};
  unsigned count = 0;
  std::uint32_t asid = 0;
};

// A send entry that has begun and not completed.
struct SendRequest {
  bool wants_answer() const { return opcode == hw::Opcode::kRead || is_atomic(opcode); }

  std::uint64_t wr_id;
  hw::Opcode opcode;
  std::uint8_t flags;
  hw::Status status;
  std::uint32_t bytes;
  std::uint32_t first_psn;
  std::uint32_t psns;
  Buffers buffers;
};

// Where an arriving message goes, and the completion that it will get.
struct ReceiveRequest {
  Buffers buffers;
  std::uint32_t cq = 0;
  hw::Cqe cqe{};
  std::uint32_t header_bytes = 0;  // of the payload, which are not delivered
};

// The send or write that is arriving.
struct Message {
  roce::Operation operation;
  std::uint32_t received_bytes = 0;
  // Of a write.
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t bytes = 0;
};

// An acknowledgement, or the run of packets that answers a read.
struct Reply {
  Route route;
  roce::Opcode opcode;
  std::uint32_t psn;
  std::uint32_t msn;
  std::uint8_t syndrome = roce::kAckNoCredits;
  std::shared_ptr<std::uint64_t> old_value;  // of an atomic, filled in when it has run

  std::uint32_t asid = 0;
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  std::uint32_t bytes = 0;
  std::uint32_t mtu_bytes = 0;
  PacketTrace journey;  // of the read
};

// What the chip keeps of a QP's work in progress. It is assumed to fit, and costs no time.
struct Progress {
  std::uint32_t qpn;
  std::deque<SendRequest> outstanding;

  std::optional<Message> message;
  std::optional<ReceiveRequest> receive;
  std::deque<Reply> atomic_answers;  // the latest, for duplicates
  std::deque<Reply> replies;         // waiting for the transmitter
  unsigned replies_in_buffer = 0;
  std::deque<std::uint32_t> unanswered;  // the last PSN of each such read or atomic
  bool established = false;              // a request has come in RTR
  // For the counters: how many of each read's packets have never been sent, by the first one's PSN.
  std::map<std::uint32_t, std::uint32_t> unsent_read_packets;

  congestion::NotificationPoint notification_point;
  congestion::ReactionPoint reaction_point;
};

// It expires when the QP is reset, so that late callbacks can tell.
using Lifetime = std::weak_ptr<Progress>;

}  // namespace hblsim::next
