// The rings and doorbells of `next`, an imagined successor to Gaudi. No such chip exists.
// Everything is little-endian. Indices run free in 22 bits, and ring sizes are powers of two.
#pragma once

#include <array>
#include <cstdint>

#include "formats/field.h"
#include "formats/ip.h"

namespace hblsim::formats::next {

inline constexpr std::uint16_t kPciDevice = 0x7E57;

inline constexpr unsigned kMaxSges = 12;
inline constexpr unsigned kMaxInlineBytes = 192;
inline constexpr std::uint32_t kMaxMessageBytes = 1U << 30;
inline constexpr unsigned kMaxReadsAndAtomics = 16;  // outstanding on one QP, in each direction
inline constexpr unsigned kMaxRendezvousHeaderBytes = 64;
inline constexpr std::uint32_t kIndexMask = (1U << 22) - 1;

// The features that a card can lack.
namespace capability {
inline constexpr std::uint64_t kRdmaRead = 1 << 0;
inline constexpr std::uint64_t kRdmaWrite = 1 << 1;
inline constexpr std::uint64_t kAtomics = 1 << 2;
inline constexpr std::uint64_t kXrc = 1 << 3;
inline constexpr std::uint64_t kTagMatching = 1 << 4;
inline constexpr std::uint64_t kUc = 1 << 5;
inline constexpr std::uint64_t kMemoryWindows = 1 << 6;
inline constexpr std::uint64_t kReregistration = 1 << 7;
inline constexpr std::uint64_t kZeroLengthRegions = 1 << 8;
inline constexpr std::uint64_t kZeroBasedRegions = 1 << 9;
inline constexpr std::uint64_t kMulticast = 1 << 10;
inline constexpr std::uint64_t kResize = 1 << 11;
inline constexpr std::uint64_t kTrafficClass = 1 << 12;  // and the hop limit

// By bit. Each is the parameter `next.NAME`.
inline constexpr auto kNames =
    std::to_array<const char*>({"rdma_read", "rdma_write", "atomics", "xrc", "tag_matching", "uc",
                                "memory_windows", "reregistration", "zero_length_regions",
                                "zero_based_regions", "multicast", "resize", "traffic_class"});
}  // namespace capability

// One 8-byte store, anywhere in the process's doorbell page. A doorbell for an object that another
// user owns is dropped.
namespace doorbell {
inline constexpr Field kIndex{0, 22};
inline constexpr Field kKind{24, 3};
inline constexpr Field kNumber{32, 24};  // of the QP, receive queue or CQ
inline constexpr Field kPort{56, 8};     // 0; or for a port's own QP 1, that port plus one

enum class Kind : std::uint8_t {
  kSend = 0,     // index: the send ring's PI
  kReceive = 1,  // index: the receive ring's PI
  kTagOps = 2,   // index: the tag operation ring's PI
  // For these the index is the CQ's CI. An armed CQ raises one event as soon as it holds an entry
  // (or a solicited or failed one) that is beyond that index and has raised none yet.
  kConsumed = 3,
  kArm = 4,
  kArmSolicited = 5,
  kSeen = 6,  // index: a PI of the CQ; the entries before it will raise no event
};
}  // namespace doorbell

struct Sge {
  std::uint64_t address;
  std::uint32_t bytes;  // an empty entry's key is not looked at
  std::uint32_t key;
};
using Sges = std::array<Sge, kMaxSges>;

// The values are those of ibv_wr_opcode.
enum class Opcode : std::uint8_t {
  kWrite = 0,
  kWriteImmediate = 1,
  kSend = 2,
  kSendImmediate = 3,
  kRead = 4,
  kCompareSwap = 5,
  kFetchAdd = 6,
  kLocalInvalidate = 7,
  kBindWindow = 8,
  kSendInvalidate = 9,
};

constexpr bool is_atomic(Opcode opcode) {
  return opcode == Opcode::kCompareSwap || opcode == Opcode::kFetchAdd;
}
// It changes a window of the card's own, and sends nothing.
constexpr bool is_local(Opcode opcode) {
  return opcode == Opcode::kLocalInvalidate || opcode == Opcode::kBindWindow;
}

// The first four are those of ibv_send_flags.
namespace send_flag {
inline constexpr std::uint8_t kFence = 1;
inline constexpr std::uint8_t kSignaled = 2;
inline constexpr std::uint8_t kSolicited = 4;
inline constexpr std::uint8_t kInline = 8;
// The NIC's own, in the read that it makes for a tagged rendezvous.
inline constexpr std::uint8_t kRendezvousRead = 0x80;
}  // namespace send_flag

struct SendWqe {
  struct Atomic {
    std::uint64_t compare;
    std::uint64_t swap_or_add;
  };
  struct Datagram {
    // The MAC's first byte on the wire is in bits 47:40. Above it is the traffic class, and above
    // that the hop limit, of which 0 stands for 64.
    std::uint64_t mac;
    std::uint32_t ipv4;  // first byte on the wire in bits 31:24
    std::uint32_t qkey;  // with bit 31 set, the QP's own is used
  };
  // The window gets the key `remote_key`, and starts at `remote_address` of the region.
  struct Bind {
    std::uint64_t bytes;  // 0 unbinds a window of type 1
    std::uint32_t region_key;
    std::uint32_t access;
  };

  Opcode opcode;
  std::uint8_t flags;
  std::uint8_t sge_count;
  ip::Kinds ip_kinds;  // of a datagram
  std::uint32_t inline_bytes;
  std::uint64_t wr_id;
  std::uint64_t remote_address;
  std::uint32_t remote_key;
  std::uint32_t immediate;      // goes on the wire in memory order; or the key to invalidate
  std::uint32_t remote_number;  // XRC: the SRQ; UD: the QP
  Bytes<12> reserved2;
  union {
    Atomic atomic;
    Datagram datagram;
    Bind bind;
  };
  union {
    Sges sges;
    Bytes<kMaxInlineBytes> inline_data;
  };
};
static_assert(sizeof(SendWqe) == 256);

// The NIC reads an entry as it takes it, in ring order, so software may keep as many outstanding as
// the ring holds, whatever order they complete in.
struct ReceiveWqe {
  std::uint64_t wr_id;
  std::uint8_t sge_count;
  Bytes<55> reserved;
  Sges sges;
};
static_assert(sizeof(ReceiveWqe) == 256);

// Executed in order. `opcode` and `flags` have the values of ibv_ops_wr_opcode and ibv_ops_flags.
struct TagOp {
  enum class Opcode : std::uint8_t { kAdd = 0, kDelete = 1, kSync = 2 };
  static constexpr std::uint8_t kSignaled = 1;
  static constexpr std::uint8_t kSync = 2;  // `unexpected_count` is valid; implied by Opcode::kSync

  Opcode opcode;
  std::uint8_t flags;
  std::uint8_t sge_count;
  std::uint8_t reserved;
  std::uint32_t handle;  // software's name for the list entry
  std::uint64_t wr_id;
  std::uint64_t receive_wr_id;
  std::uint64_t tag;
  std::uint64_t mask;
  std::uint32_t unexpected_count;
  Bytes<20> reserved2;
  Sges sges;
};
static_assert(sizeof(TagOp) == 256);

// The values of these three are those of ibv_wc_status, ibv_wc_opcode and ibv_wc_flags.
enum class Status : std::uint8_t {
  kSuccess = 0,
  kLocalLength = 1,
  kLocalQpOperation = 2,
  kLocalProtection = 4,
  kFlushed = 5,
  kWindowBind = 6,
  kBadResponse = 7,
  kLocalAccess = 8,
  kRemoteInvalidRequest = 9,
  kRemoteAccess = 10,
  kRemoteOperation = 11,
  kRetriesExceeded = 12,
  kRnrRetriesExceeded = 13,
  kTagError = 22,
  kRendezvousIncomplete = 23,
};
enum class Completed : std::uint8_t {
  kSend = 0,
  kWrite = 1,
  kRead = 2,
  kCompareSwap = 3,
  kFetchAdd = 4,
  kBindWindow = 5,
  kLocalInvalidate = 6,
  kReceive = 128,
  kReceiveWriteImmediate = 129,
  kTagAdd = 130,
  kTagDelete = 131,
  kTagSync = 132,
  kTagReceive = 133,
  kNoTag = 134,
};
namespace cqe_flag {
inline constexpr std::uint8_t kGrh = 1;
inline constexpr std::uint8_t kImmediate = 2;
inline constexpr std::uint8_t kInvalidated = 8;  // the key is in `immediate`
inline constexpr std::uint8_t kSyncRequest = 16;
inline constexpr std::uint8_t kMatch = 32;
inline constexpr std::uint8_t kDataValid = 64;
inline constexpr std::uint8_t kIpv6 = 128;  // the NIC's own, with kGrh
}  // namespace cqe_flag

// Which ring's entry a CQE gives back to software.
enum class Source : std::uint8_t {
  kSendRing = 0,     // all entries up to `index`, signalled or not
  kReceiveRing = 1,  // one entry of `receive_queue`
  kTagOpRing = 2,    // all entries of `receive_queue`'s operation ring up to `index`
  kTagList = 3,      // the list entry whose handle is `index`
  kNothing = 4,      // the second completion of a list entry
};

// The NIC writes an entry, then the CQ's 32-bit producer index. A full CQ loses nothing: entries
// wait for its consumer index, and one error event is raised.
struct Cqe {
  std::uint64_t wr_id;
  Status status;
  Completed opcode;
  std::uint8_t flags;
  Source source;
  std::uint32_t qpn;
  std::uint32_t index;
  std::uint32_t receive_queue;
  std::uint32_t bytes;
  std::uint32_t immediate;
  std::uint32_t source_qpn;  // UD
  std::uint32_t app_context;
  std::uint64_t tag;
  std::uint64_t timestamp_ns;
  std::uint64_t reserved;
};
static_assert(sizeof(Cqe) == 64);

}  // namespace hblsim::formats::next
