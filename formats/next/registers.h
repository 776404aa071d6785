// The registers that `next` adds to formats/registers.h. Of a port's blocks there it keeps
// PortSetup (whose context tables and retry limits it ignores), the event queue, the status and
// the counters.
//
// QPs, keys, CQs and receive queues are numbered across the card. Rings are given by bus address.
// A protection domain is an ASID. Only a UD QP with the number 1 is its port's own: each may have
// one.
#pragma once

#include "formats/next/rings.h"
#include "formats/registers.h"

namespace hblsim::formats::next::regs {

using formats::regs::Block;

inline constexpr unsigned kUsers = 1024;
inline constexpr std::size_t kQpContextBytes = 128;
inline constexpr std::size_t kKeyEntryBytes = 64;

namespace capability = next::capability;

// The values are those of ibv_access_flags.
namespace access {
inline constexpr std::uint64_t kLocalWrite = 1;
inline constexpr std::uint64_t kRemoteWrite = 2;
inline constexpr std::uint64_t kRemoteRead = 4;
inline constexpr std::uint64_t kRemoteAtomic = 8;
inline constexpr std::uint64_t kBindWindows = 16;
inline constexpr std::uint64_t kZeroBased = 32;  // only of a bind; a region has its `start`
inline constexpr std::uint64_t kRemote = kRemoteWrite | kRemoteRead | kRemoteAtomic;
}  // namespace access

// The values of these two are those of ibv_qp_state and ibv_qp_type.
enum class QpState : std::uint8_t { kReset, kInit, kRtr, kRts, kSqDrain, kSqError, kError };
enum class QpType : std::uint8_t { kRc = 2, kUc = 3, kUd = 4, kXrcSend = 9, kXrcReceive = 10 };

// Read only.
struct Capabilities {
  std::uint64_t bits;
};

// In HBM, zeroed.
struct KeyTable {
  std::uint64_t address;
  std::uint64_t entries;
};

// The values of KeySetup::valid. A window starts unbound, and needs only its key and its ASID.
namespace key_kind {
inline constexpr std::uint64_t kRegion = 1;
inline constexpr std::uint64_t kWindow1 = 2;
inline constexpr std::uint64_t kWindow2 = 3;  // type 2B: it serves only the QP that bound it
}  // namespace key_kind

// Bits 31:8 of a key pick its entry, and all 32 must match. Addresses from `start` on, as WQEs and
// packets give them, stand for those from `address` on in the ASID.
struct KeySetup {
  std::uint64_t key;
  std::uint64_t valid;
  std::uint64_t asid;
  std::uint64_t access;
  std::uint64_t start;
  std::uint64_t bytes;
  std::uint64_t address;
};

// Write the key or the CQ's number to QpSelect, then read its status.
struct KeyStatus {
  std::uint64_t bound_windows;  // of the region with that key
};
struct CqStatus {
  std::uint64_t pi;
};

// Writing either of the next two restarts its indices at zero; `entries` 0 removes the object.
struct CqSetup {
  std::uint64_t number;
  std::uint64_t user;
  std::uint64_t address;
  std::uint64_t entries;
  std::uint64_t pi_address;
};

// A QP's own receive queue, or a shared one. Numbers start at 1.
struct ReceiveQueueSetup {
  std::uint64_t number;
  std::uint64_t user;
  std::uint64_t asid;  // for its buffers, and under XRC for the remote keys too
  std::uint64_t address;
  std::uint64_t entries;
  std::uint64_t shared;      // a QP in error does not flush it
  std::uint64_t xrc_domain;  // 0: not XRC
  std::uint64_t max_tags;    // 0: no tag matching
  std::uint64_t tag_ops_address;
  std::uint64_t tag_ops_entries;
  std::uint64_t cq;  // under XRC or tag matching; else completions go to the QP's
};

// Moves a CQ or a receive queue to a larger ring, and keeps its indices. Accesses that are under
// way still go to the old one.
struct Resize {
  std::uint64_t number;
  std::uint64_t address;
  std::uint64_t entries;
};

// A completion beyond `limit` unread ones overruns the CQ, which then raises its error event, loses
// all further completions and fails their QPs. With 0, as at first, completions wait for room.
struct CqLimit {
  std::uint64_t number;
  std::uint64_t limit;
};

// A UD QP gets a copy of each datagram that `port` receives for the group.
struct MulticastSetup {
  std::uint64_t port;
  std::uint64_t qpn;
  std::uint64_t attached;
  std::uint64_t mac;
  std::array<std::uint8_t, 16> gid;
};

// Raises one event when fewer than `limit` entries are left. 0 disarms.
struct ReceiveQueueLimit {
  std::uint64_t number;
  std::uint64_t limit;
};

// All of a QP's settings. Each write replaces them, and kReset forgets everything else too, after
// which the QP may move to another port. The PSNs are taken only on the way into kRtr and from
// there into kRts. From kRtr on, the type, the MTU, the send ring's size and the receive queue are
// fixed. A write that asks for kSqError, or goes back to kInit or kRtr, is ignored. A QP that the
// card has put in kError stays there until kReset. kError flushes.
struct QpSetup {
  std::uint64_t qpn;
  std::uint64_t port;
  std::uint64_t state;
  std::uint64_t type;
  std::uint64_t user;
  std::uint64_t asid;
  // A QP whose receive queue matches tags needs a ring too: the NIC fills it, two entries for each
  // rendezvous, and drops the QP's send doorbells.
  std::uint64_t send_address;
  std::uint64_t send_entries;
  std::uint64_t signal_all;
  std::uint64_t send_cq;
  std::uint64_t receive_cq;
  std::uint64_t receive_queue;  // 0: none
  std::uint64_t xrc_domain;     // of a kXrcReceive
  std::uint64_t qkey;
  std::uint64_t access;
  std::uint64_t destination_qpn;
  std::uint64_t destination_mac;
  std::uint64_t destination_ipv4;  // with_traffic_class()
  std::uint64_t mtu_bytes;         // 256 to 4096; for UD, the port's
  std::uint64_t send_psn;
  std::uint64_t receive_psn;
  // As ibv_qp_attr encodes them.
  std::uint64_t timeout;
  std::uint64_t retry_count;
  std::uint64_t rnr_retry;
  std::uint64_t min_rnr_timer;
  std::uint64_t max_reads_and_atomics;  // with_read_limits(), or the requester's alone, from 1
};

// Above the address is the IP header's traffic class: the DSCP, and two ECN bits. Either of those
// turns DCQCN on for the QP.
inline constexpr std::uint8_t kEcnBits = 3;
// Above that is the hop limit, of which 0 stands for 64.
constexpr std::uint64_t with_traffic_class(std::uint32_t ipv4, std::uint8_t traffic_class,
                                           std::uint8_t hop_limit = 0) {
  return std::uint64_t{hop_limit} << 40 | std::uint64_t{traffic_class} << 32 | ipv4;
}

// Above that are the kinds of the two IP addresses.
inline constexpr Field kIpKinds{48, 4};

// How many reads and atomics a QP may have outstanding, and may be answering. Either may be 0.
inline constexpr std::uint64_t kBothReadLimits = 1 << 16;
constexpr std::uint64_t with_read_limits(std::uint8_t as_requester, std::uint8_t as_responder) {
  return kBothReadLimits | std::uint64_t{as_responder} << 8 | as_requester;
}

// A connected QP's first request in kRtr raises its port's interrupt, with no entry in the event
// queue. Each read gives the next such QP, or 0.
struct Established {
  std::uint64_t qpn;
};

// Write QpSelect, then read QpStatus.
struct QpSelect {
  std::uint64_t qpn;
};
struct QpStatus {
  std::uint64_t state;
  std::uint64_t send_psn;
  std::uint64_t receive_psn;
  std::uint64_t draining;
};

inline constexpr Block<Capabilities> kCapabilities{0x1000};
inline constexpr Block<KeyTable> kKeyTable{0x1100};
inline constexpr Block<KeySetup> kKeySetup{0x1200};
inline constexpr Block<CqSetup> kCqSetup{0x1300};
inline constexpr Block<ReceiveQueueSetup> kReceiveQueueSetup{0x1400};
inline constexpr Block<ReceiveQueueLimit> kReceiveQueueLimit{0x1500};
inline constexpr Block<QpSetup> kQpSetup{0x1600};
inline constexpr Block<QpSelect> kQpSelect{0x1700};
inline constexpr Block<QpStatus> kQpStatus{0x1800};
inline constexpr Block<Established> kEstablished{0x2000};
inline constexpr Block<KeyStatus> kKeyStatus{0x2200};
inline constexpr Block<CqStatus> kCqStatus{0x2300};
inline constexpr Block<Resize> kCqResize{0x2400};
inline constexpr Block<Resize> kReceiveQueueResize{0x2500};
inline constexpr Block<CqLimit> kCqLimit{0x2600};
inline constexpr Block<MulticastSetup> kMulticastSetup{0x2700};

// One page for each user, that is, each verbs context.
inline constexpr std::uint64_t kDoorbellPages = 0x40'0000;
constexpr std::uint64_t doorbell_page(unsigned user) {
  return kDoorbellPages + user * formats::regs::kUserPageBytes;
}

}  // namespace hblsim::formats::next::regs
