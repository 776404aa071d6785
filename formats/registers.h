// The card's register map. It is hblsim's own: only the user pages follow the real chip.
//
// Registers are 64-bit words, grouped in blocks. A block is written whole, in one burst, and takes
// effect at once. Reading a block gives what was last written, unless its comment says otherwise.
#pragma once

#include <optional>

#include "formats/field.h"
#include "formats/qp_context.h"

namespace hblsim::formats::regs {

inline constexpr unsigned kPorts = 24;
inline constexpr unsigned kAsids = 1024;
inline constexpr unsigned kCqs = 32;
inline constexpr unsigned kFifos = 30;
inline constexpr unsigned kEncaps = 8;
inline constexpr unsigned kQps = 32768;

// DMA under this ASID is not translated: its addresses are bus addresses.
inline constexpr unsigned kKernelAsid = 0;

// Interrupt vectors. Vector n < kPorts says that port n's event queue has a new entry.
inline constexpr unsigned kMmuFaultVector = 32;
inline constexpr unsigned kSyncObjectVector = 33;  // the NIC changed a sync object

// `count` blocks of type T, side by side from `offset`.
template <class T>
struct Block {
  std::uint64_t offset;
  unsigned count = 1;

  constexpr std::uint64_t at(unsigned index = 0) const { return offset + index * sizeof(T); }
};

// ---- The card's window, from address 0.

// Bus addresses of an ASID's first tables; 0 for none. Host tables lie in host memory, device
// tables in HBM.
struct PageTableRoots {
  std::uint64_t host;
  std::uint64_t device;
};

// Drops the ASID's translations in the range, and all cached table lines. Zero bytes drops the
// lines alone, which is enough after adding a mapping.
struct Invalidate {
  std::uint64_t asid;
  std::uint64_t address;
  std::uint64_t bytes;
};

// The first fault since `valid` was written as 0.
struct Fault {
  std::uint64_t valid;
  std::uint64_t asid;
  std::uint64_t address;
};

// Zeroes a range of HBM, given by bus address.
struct Scrub {
  std::uint64_t address;
  std::uint64_t bytes;
};

struct MmuSetup {
  std::uint64_t host_page_bytes = 4096;  // or 65536
};

inline constexpr Block<MmuSetup> kMmuSetup{0x000};
inline constexpr Block<Invalidate> kInvalidate{0x100};
inline constexpr Block<Fault> kFault{0x200};
inline constexpr Block<Scrub> kScrub{0x300};
// Any value zeroes the sync objects and disarms the monitors.
inline constexpr Block<std::uint64_t> kClearSyncManagers{0x380};
inline constexpr Block<PageTableRoots> kPageTableRoots{0x4000, kAsids};

// ---- One window a port; the offsets below are within it.

inline constexpr std::uint64_t kPortWindowBytes = 0x2'0000;
constexpr std::uint64_t port_window(unsigned port) { return 0x100'0000 + port * kPortWindowBytes; }

struct PortSetup {
  std::uint64_t open;      // a closed port sends and receives nothing
  std::uint64_t external;  // takes only frames for its own MAC address
  std::uint64_t mac;       // first byte on the wire in bits 47:40
  std::uint64_t ipv4;      // first byte on the wire in bits 31:24
  std::uint64_t loopback;  // the MAC returns the port's own frames
  std::uint64_t advanced;  // enables rendezvous and, on Gaudi3, responder CQEs
  std::uint64_t skip_index_checks;
  std::uint64_t timeout_retry_limit = 254;
  std::uint64_t nak_retry_limit = 254;
  // Bus addresses of the context tables in HBM, indexed by QPN.
  std::uint64_t requester_contexts;
  std::uint64_t responder_contexts;
  std::uint64_t qp_count;  // entries in each table; at most kQps count
};

// A QP's ring starts at base + QPN * stride, under the ASID in its context.
struct WqArrays {
  std::uint64_t send_base;
  std::uint64_t send_stride;
  std::uint64_t receive_base;
  std::uint64_t receive_stride;
};

// The arrays of `count` collective QPs. A ring starts at base + (QPN - first_qpn) * stride.
struct CollectiveWqArrays {
  std::uint64_t first_qpn;
  std::uint64_t count;
  WqArrays arrays;
};

// Addresses are offsets from the register base, as in a WQE's sync-object field; 0 for none.
struct BackPressure {
  std::uint64_t upper_entries;
  std::uint64_t lower_entries;
  std::array<std::uint64_t, 16> addresses;
};

// Gaudi3's thresholds count back from each QP's own ring size. Unless they are zero, they take the
// place of the two above.
struct BackPressureMargins {
  std::uint64_t raise_at_free_entries;
  std::uint64_t lower_at_free_entries;
};

// Where Gaudi3 writes a fetch-add's result for result slots 1 and 3; offsets as above.
struct FetchAddResults {
  std::array<std::uint64_t, 2> addresses;
};

// A ring of 16-byte entries that the NIC fills, then a free-running 32-bit producer index.
// Writing the block restarts the indices at zero. A disabled ring discards its entries, also those
// that wait for room.
struct Ring {
  std::uint64_t enabled;
  std::uint64_t asid;
  std::uint64_t address;
  std::uint64_t entries;  // a power of two
  std::uint64_t pi_address;
};

// Writing the block empties the FIFO and restarts its consumer index.
struct Fifo {
  std::uint64_t enabled;
  std::uint64_t congestion;  // takes 16-byte congestion messages, not doorbells
  std::uint64_t user_asid;   // of the process that owns it; Gaudi3 checks it against the QP's
  std::uint64_t ci_asid;
  std::uint64_t ci_address;
};

// A FIFO holds 512 bytes until this is written.
struct FifoSize {
  std::uint64_t bytes = 512;
};

// Gaudi3 only. Written after a FIFO's own block, it makes the FIFO take the messages of
// formats/patcher.h, a word at a time, until that block is written again.
struct PatcherFifo {
  std::uint64_t bytes;
  std::uint64_t macro_ports;  // bit 0: the macro's even port; bit 1: its odd one; 0: the FIFO's own
  // With no sync objects, the consumer index goes to memory after each half of the FIFO. Otherwise
  // they gain 1 in turn instead. The address is an offset from the register base.
  std::uint64_t first_sync_object;
  std::uint64_t sync_objects;
};

struct Encap {
  std::uint64_t source_ipv4;
  std::uint64_t udp_port;  // 0: the header follows IPv4 directly, under `ip_protocol`
  std::uint64_t ip_protocol;
  std::uint64_t header_bytes;
  Bytes<32> header;
};

// Changes the masked bits of one context. Posted: it is applied before any later doorbell.
struct ContextWrite {
  std::uint64_t qpn;
  std::uint64_t responder;
  Bytes<requester::kBytes> data;
  Bytes<requester::kBytes> mask;
};

// Read only.
struct PortStatus {
  std::uint64_t link_up;
};

// Read only. Frames are counted from the destination address through the FCS.
struct MacCounters {
  std::uint64_t octets;
  std::uint64_t frames;
  std::uint64_t broadcast_frames;
  std::uint64_t pause_frames;
  std::array<std::uint64_t, 7> frames_by_size;  // 64, to 127, 255, 511, 1023, 1518, above
};
struct PortCounters {
  MacCounters rx;
  MacCounters tx;
  std::uint64_t rx_checksum_errors;
  std::uint64_t rx_buffer_drops;
  std::uint64_t rx_unknown_qp;
  std::uint64_t stale_acks;
  std::uint64_t unsent_psn_acks;
  std::uint64_t duplicate_psns;
  std::uint64_t out_of_sequence_psns;
  std::uint64_t link_toggles;
  std::uint64_t data_packets;  // first transmissions of requests
  std::uint64_t retransmitted_packets;
  std::uint64_t timeouts;
  std::uint64_t ecn_marks;
  std::uint64_t doorbells;
  std::uint64_t wqes;
  std::uint64_t cqes;
  std::uint64_t cq_stalls;
  std::uint64_t qp_errors;
  std::uint64_t payload_bytes;  // of first transmissions
  std::uint64_t context_hits;
  std::uint64_t context_misses;
  std::uint64_t tlb_hits;
  std::uint64_t tlb_misses;
  std::uint64_t mmu_faults;
  // Only on `next`.
  std::uint64_t key_hits;
  std::uint64_t key_misses;
  std::uint64_t receiver_not_ready;
};

inline constexpr Block<PortSetup> kPortSetup{0x0000};
inline constexpr Block<WqArrays> kWqArrays{0x0100};
inline constexpr Block<BackPressure> kBackPressure{0x0200};
inline constexpr Block<FetchAddResults> kFetchAddResults{0x0300};
inline constexpr Block<BackPressureMargins> kBackPressureMargins{0x0380};
inline constexpr Block<Ring> kEventQueue{0x0400};       // overwrites; read it on each interrupt
inline constexpr Block<Ring> kCongestionQueue{0x0500};  // overwrites
inline constexpr Block<ContextWrite> kContextWrite{0x0600};
inline constexpr Block<PortStatus> kPortStatus{0x0800};
inline constexpr Block<PortCounters> kPortCounters{0x0A00};
inline constexpr Block<Ring> kCq{0x1000, kCqs};
inline constexpr Block<Fifo> kFifo{0x2000, kFifos};  // by hardware number: the user's id - 1
inline constexpr Block<FifoSize> kFifoSize{0x2800, kFifos};
inline constexpr Block<Encap> kEncap{0x3000, kEncaps};
inline constexpr Block<PatcherFifo> kPatcherFifo{0x6000, kFifos};
inline constexpr Block<CollectiveWqArrays> kCollectiveWqArrays{0x6800, 2};  // scale-up, scale-out

// The pages that a driver maps into programs. They take 4- and 8-byte stores and read as zero.
// Each has four slots: two FIFOs, then the consumer indices of two CQs.
inline constexpr std::uint64_t kUserPages = 0x1'0000;
inline constexpr unsigned kUserPageCount = 15;
inline constexpr std::uint64_t kUserPageBytes = 0x1000;
inline constexpr std::uint64_t kUserSlotBytes = 0x80;

constexpr std::uint64_t fifo_slot(unsigned hardware_fifo) {
  return kUserPages + hardware_fifo / 2 * kUserPageBytes + hardware_fifo % 2 * kUserSlotBytes;
}
constexpr std::uint64_t cq_slot(unsigned cq) {
  return kUserPages + (cq / 2 - 1) * kUserPageBytes + (2 + cq % 2) * kUserSlotBytes;
}

// What an offset in the user pages names: the inverse of the two above.
struct UserSlot {
  enum class Kind : std::uint8_t { kDoorbell, kCqIndex, kNothing };
  Kind kind;
  unsigned number;  // of the FIFO or the CQ
  unsigned within;
};
constexpr UserSlot user_slot(std::uint64_t offset) {
  using enum UserSlot::Kind;
  const std::uint64_t page = (offset - kUserPages) / kUserPageBytes;
  const std::uint64_t slot = offset % kUserPageBytes / kUserSlotBytes;
  if (page >= kUserPageCount || slot >= 4) return {kNothing, 0, 0};
  return {slot < 2 ? kDoorbell : kCqIndex, static_cast<unsigned>(2 * page + slot),
          static_cast<unsigned>(offset % kUserSlotBytes)};
}
static_assert(user_slot(fifo_slot(5)).number == 5 && user_slot(cq_slot(5) + 4).number == 5);

// ---- The same slots again, each at the start of a page of its own, as Gaudi3's driver maps them.
// These are addresses in the card's window.

inline constexpr std::uint64_t kOwnPages = 0x200'0000;
inline constexpr unsigned kOwnPagesOfPort = 2 * kCqs;

constexpr std::uint64_t fifo_page(unsigned port, unsigned hardware_fifo) {
  return kOwnPages + (port * kOwnPagesOfPort + hardware_fifo) * kUserPageBytes;
}
constexpr std::uint64_t cq_page(unsigned port, unsigned cq) { return fifo_page(port, kCqs + cq); }

// What an address in the card's window names, if it lies in either kind of user page.
struct UserRegister {
  unsigned port;
  UserSlot slot;
};
constexpr std::optional<UserRegister> user_register(std::uint64_t address) {
  using enum UserSlot::Kind;
  if (const std::uint64_t page = (address - kOwnPages) / kUserPageBytes;
      page < std::uint64_t{kPorts} * kOwnPagesOfPort) {
    const auto port = static_cast<unsigned>(page / kOwnPagesOfPort);
    const auto number = static_cast<unsigned>(page % kOwnPagesOfPort);
    const auto within = static_cast<unsigned>(address % kUserPageBytes);
    if (within >= kUserSlotBytes || (number >= kFifos && number < kCqs)) {
      return UserRegister{port, {kNothing, 0, 0}};
    }
    return UserRegister{port, {number < kCqs ? kDoorbell : kCqIndex, number % kCqs, within}};
  }
  const std::uint64_t port = (address - port_window(0)) / kPortWindowBytes;
  const std::uint64_t offset = address % kPortWindowBytes;
  if (port >= kPorts || offset - kUserPages >= kUserPageCount * kUserPageBytes) return std::nullopt;
  return UserRegister{static_cast<unsigned>(port), user_slot(offset)};
}
static_assert(user_register(cq_page(3, 9) + 4)->slot.number == 9 &&
              user_register(fifo_page(23, 22))->port == 23);

// ---- The sync managers, by offset from the chip's register base. Any size may be read.
inline constexpr std::uint64_t kSyncWindow = std::uint64_t{1} << 32;

// ---- HBM, by offset from its first bus address. Any size and alignment.
inline constexpr std::uint64_t kHbmWindow = std::uint64_t{1} << 40;

}  // namespace hblsim::formats::regs
