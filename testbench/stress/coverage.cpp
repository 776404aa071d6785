#include "testbench/stress/coverage.h"

#include <fmt/core.h>

namespace hblsim::stress {
namespace {

struct Row {
  const char* name;
  const char* meaning;
  bool only_gaudi = false;
};

constexpr bool kOnlyGaudi = true;

constexpr Row kCommon[] = {
    {"op.nop", "a NOP", kOnlyGaudi},
    {"op.write", "a linear write"},
    {"op.inline", "an inline write"},
    {"op.stride_local", "a write that gathers", kOnlyGaudi},
    {"op.stride_both", "a write with one walk at both ends", kOnlyGaudi},
    {"op.stride_dual", "a write with a walk for each end", kOnlyGaudi},
    {"op.read", "a read rendezvous", kOnlyGaudi},
    {"op.rendezvous", "a write rendezvous", kOnlyGaudi},
    {"reduce.add", "a reduction that adds", kOnlyGaudi},
    {"reduce.subtract", "one that subtracts", kOnlyGaudi},
    {"reduce.min", "one that keeps the smaller", kOnlyGaudi},
    {"reduce.max", "one that keeps the larger", kOnlyGaudi},
    {"reduce.integer", "one of integers", kOnlyGaudi},
    {"reduce.float", "one of floating-point numbers", kOnlyGaudi},
    {"reduce.widened", "one of 16-bit numbers into FP32", kOnlyGaudi},
    {"reduce.into_host", "one into host memory, which is a plain write", kOnlyGaudi},
    {"size.one_byte", "a message of one byte"},
    {"size.whole_packets", "one that fills its last packet"},
    {"size.many_packets", "one of several packets"},
    {"ring.narrow", "work in a 32-byte entry", kOnlyGaudi},
    {"ring.wide", "work in a 64-byte entry", kOnlyGaudi},
    {"ring.wrap", "a ring's second lap"},
    {"ring.slot_above_255", "a slot whose number does not fit the entry's index field", kOnlyGaudi},
    {"ring.in_device", "a ring in device memory"},
    {"ring.unchecked_index", "a wrong index on a port that does not check it", kOnlyGaudi},
    {"doorbell.redundant", "a doorbell that adds no work"},
    {"doorbell.on_failed_qp", "work for a QP that has failed"},
    {"error.behind_good_work", "a QP fails with earlier work under way"},
    {"error.work_behind", "work behind a bad entry, which must not run"},
    {"signal.none", "a message with no completion"},
    {"signal.requester_cqe", "a CQE at the requester"},
    {"signal.responder_cqe", "a CQE at the responder"},
    {"signal.sync_add", "a sync object is added to", kOnlyGaudi},
    {"signal.sync_set", "a sync object is set", kOnlyGaudi},
    {"cq.wrap", "a CQ's second lap"},
    {"cq.full", "a CQE waits for room"},
    {"cq.disabled", "a CQE for a disabled CQ", kOnlyGaudi},
    {"cq.translated", "a CQE in a ring that has a virtual address", kOnlyGaudi},
    {"cq.set_up_again", "a CQ that was in use is started afresh"},
    {"context.eviction", "a QP context is fetched a second time"},
    {"memory.host", "data in small host pages"},
    {"memory.huge", "data in huge host pages"},
    {"memory.device", "data in device pages"},
    {"memory.pages_64k", "data on a host with 64 KiB pages"},
    {"memory.page_crossing", "data on both sides of a page's edge"},
    {"memory.checked_bytes", "written bytes whose value the reference knows"},
    {"memory.unknown_bytes", "written bytes that it cannot know, and does not check"},
    {"mmu.shared_address", "data at an address that another ASID maps too"},
    {"mmu.eviction", "a port needs more translations than its TLB holds"},
    {"mmu.read_only_read", "a read of a read-only page"},
    {"mmu.read_only_write", "a write to one"},
    {"mmu.missing_read", "a read of a missing page"},
    {"mmu.missing_write", "a write to one"},
    {"mmu.malformed", "an access through a leaf entry at the wrong hop"},
    {"mmu.remapped", "a page is used, moved, and used again"},
    {"mmu.invalidation", "an invalidation beside work"},
    {"link.psn_wrap", "a PSN passes 2^24"},
    {"link.switch", "traffic through the switch"},
    {"link.retransmission", "a packet is sent again"},
    {"link.timeout", "a retransmission timer expires"},
    {"link.sequence_error", "a packet arrives early"},
    {"link.duplicate", "a packet arrives twice"},
    {"link.corruption", "a frame fails its checksum"},
    {"link.down", "a link goes down and comes back"},
    {"link.pause", "a port pauses its peer"},
    {"stall.doorbell_fifo", "a random stall of that engine"},
    {"stall.qp_context", "a random stall of that engine"},
    {"stall.scheduler", "a random stall of that engine"},
    {"stall.wqe_fetch", "a random stall of that engine"},
    {"stall.tx", "a random stall of that engine"},
    {"stall.rx", "a random stall of that engine"},
    {"stall.mmu", "a random stall of that engine"},
    {"stall.cq_writer", "a random stall of that engine"},
    {"stall.event_queue", "a random stall of that engine"},
};

constexpr Row kOnlyGaudi2[] = {
    {"ring.odd_size", "a second lap of a ring whose size is no power of two"},
    {"doorbell.other_asid", "a doorbell from another ASID, which is taken"},
};

constexpr Row kOnlyGaudi3[] = {
    {"op.fetch_add", "a fetch-add"},
    {"op.narrow", "a write that converts FP32 to 16 bits"},
    {"reduce.convert", "a reduction that only converts"},
    {"size.zero", "an empty write"},
    {"signal.basic_port", "a responder CQE that a basic port leaves out"},
};

constexpr Row kPatcher[] = {
    {"patcher.write", "a descriptor for a write"},
    {"patcher.read", "one for a read"},
    {"patcher.rendezvous", "one for a half of a write rendezvous"},
    {"patcher.both_ports", "one for both ports of a macro"},
    {"patcher.port_residue", "one with a residue for the last port of each rank"},
    {"patcher.rank_residue", "one with a residue for the last rank"},
    {"patcher.large_unit", "one that counts units of 128 or 256 bytes"},
    {"patcher.ignore_rank", "one that ignores the ranks"},
    {"patcher.ignore_lag", "one that ignores the LAG indices"},
    {"stall.patcher", "a random stall of that engine"},
};

constexpr Row kOnlyNext[] = {
    {"op.write_immediate", "a write with an immediate"},
    {"op.send", "a send"},
    {"op.send_immediate", "a send with an immediate"},
    {"op.read", "a read"},
    {"op.fetch_add", "a fetch-and-add"},
    {"op.compare_swap", "a compare-and-swap"},
    {"op.bind", "a bind of a memory window"},
    {"op.local_invalidate", "a local invalidation"},
    {"op.send_invalidate", "a send with invalidate"},
    {"atomic.swapped", "one that finds its value"},
    {"atomic.kept", "one that does not"},
    {"size.zero", "an empty message"},
    {"sge.gather", "data from several SGEs"},
    {"sge.scatter", "data into several SGEs"},
    {"memory.ordered_bytes", "bytes read behind a write, or sent behind a read and a fence"},
    {"receive.longer", "a receive with room to spare"},
    {"receive.too_short", "one with too little"},
    {"receive.bad_key", "one whose key does not cover it"},
    {"receive.not_ready", "a message finds no receive, and draws an RNR NAK"},
    {"receive.from_earlier_phase", "a receive that was posted before the last wait"},
    {"receive.ring_wrap", "a receive ring's second lap"},
    {"receive.flushed", "receives of a QP that has failed"},
    {"receive.access_error", "one that a write with an immediate and a bad rkey takes"},
    {"receive.bad_invalidation", "one whose send names a key that it cannot invalidate"},
    {"ring.resized", "a receive ring and a CQ grow while in use"},
    {"key.unknown", "a key that the card does not have"},
    {"key.deregistered", "one that it no longer has"},
    {"key.other_asid", "one of another protection domain"},
    {"key.rights", "one without the right"},
    {"key.bounds", "one that does not reach far enough"},
    {"key.unused", "a bad key for no bytes, which is no error"},
    {"key.eviction", "a key is fetched a second time"},
    {"key.reregistered", "a region gets new terms"},
    {"key.zero_length", "an access to a region of no bytes"},
    {"key.zero_based", "one to a region that starts at address 0"},
    {"window.type_1", "a window of this type is bound"},
    {"window.type_2", "a window of this type is bound"},
    {"window.bound_again", "one of type 1 that was bound already"},
    {"window.access", "an access through a window"},
    {"window.zero_based", "through one that starts at address 0"},
    {"window.unbound", "through one that is not bound"},
    {"window.other_qp", "through one of type 2 that another QP bound"},
    {"window.as_lkey", "a window's key is given as an lkey"},
    {"unreliable.uc", "a message on UC"},
    {"unreliable.ud", "a datagram"},
    {"unreliable.lossy", "either, on a link with faults"},
    {"unreliable.no_receive", "one is dropped for want of a receive"},
    {"unreliable.too_long", "for being longer than its receive"},
    {"unreliable.refused", "for its rkey or its QP's rights"},
    {"multicast.delivered", "a datagram reaches a group's member"},
    {"multicast.copied", "and a further member"},
    {"limit.no_reads", "a read or an atomic with a max_rd_atomic of 0"},
    {"limit.no_answers", "one to a peer with a max_dest_rd_atomic of 0"},
    {"header.traffic_class", "frames with a DSCP"},
    {"header.hop_limit", "frames with a hop limit of their own"},
    {"status.window_bind", "a send entry completes with this status"},
    {"status.local_length", "a send entry completes with this status"},
    {"status.local_qp_operation", "a send entry completes with this status"},
    {"status.local_protection", "a send entry completes with this status"},
    {"status.flushed", "a send entry completes with this status"},
    {"status.remote_invalid_request", "a send entry completes with this status"},
    {"status.remote_access", "a send entry completes with this status"},
    {"status.remote_operation", "a send entry completes with this status"},
    {"status.retries_exceeded", "a send entry completes with this status"},
    {"status.rnr_retries_exceeded", "a send entry completes with this status"},
    {"event.fatal", "a QP fails with this event"},
    {"event.invalid_request", "a QP fails with this event"},
    {"event.access", "a QP fails with this event"},
};

constexpr std::uint32_t kGaudi2Syndromes[] = {0x10, 0x11, 0x12, 0x13, 0x40, 0x41, 0x42, 0x43, 0x44,
                                              0x46, 0x49, 0x4A, 0x80, 0x81, 0x82, 0x87, 0x8A, 0x8B,
                                              0x8F, 0x90, 0x91, 0x93, 0x94, 0xA1, 0xA5, 0xAB, 0xAD};
constexpr std::uint32_t kGaudi3Syndromes[] = {0x000, 0x001, 0x002, 0x003, 0x004, 0x082, 0x217,
                                              0x280, 0x281, 0x282, 0x287, 0x28A, 0x28B, 0x28E,
                                              0x292, 0x296, 0x297, 0x2B8, 0x2B9, 0x2BA, 0x2BB,
                                              0x2BC, 0x31A, 0x31B, 0x342, 0x380, 0x381};
constexpr std::uint32_t kLegacyGaudi2Syndromes[] = {
    0x10, 0x11, 0x12, 0x13, 0x15, 0x16, 0x17, 0x18, 0x40, 0x41, 0x42, 0x43, 0x44, 0x46,
    0x49, 0x4A, 0x80, 0x81, 0x82, 0x84, 0x85, 0x87, 0x88, 0x89, 0x8A, 0x8B, 0x8C, 0x8D,
    0x8F, 0x90, 0x91, 0x92, 0x93, 0x94, 0xB1, 0xB4, 0xB5, 0xBA, 0xBB, 0xBC};
constexpr std::uint32_t kLegacyGaudi3Syndromes[] = {
    0x000, 0x001, 0x002, 0x003, 0x004, 0x217, 0x280, 0x281, 0x282, 0x283, 0x288, 0x289,
    0x28A, 0x28B, 0x28C, 0x28D, 0x28E, 0x290, 0x291, 0x292, 0x298, 0x2B8, 0x2B9, 0x2BA,
    0x2BB, 0x2BC, 0x2BD, 0x319, 0x31A, 0x31B, 0x31F, 0x320, 0x342, 0x380, 0x381};

}  // namespace

std::string syndrome_point(std::uint32_t syndrome) {
  return fmt::format("syndrome.{:#04x}", syndrome);
}

std::vector<PlanPoint> test_plan(Chip chip, bool legacy_checks) {
  std::vector<PlanPoint> plan;
  const auto add = [&](const auto& rows) {
    for (const Row& row : rows) {
      if (!row.only_gaudi || chip != Chip::kNext) plan.push_back({row.name, row.meaning});
    }
  };
  const auto add_syndromes = [&](const auto& codes) {
    for (const std::uint32_t code : codes) {
      plan.push_back({syndrome_point(code), "a QP fails with this syndrome"});
    }
  };
  add(kCommon);
  if (chip == Chip::kNext) {
    add(kOnlyNext);
  } else if (chip == Chip::kGaudi2) {
    add(kOnlyGaudi2);
    legacy_checks ? add_syndromes(kLegacyGaudi2Syndromes) : add_syndromes(kGaudi2Syndromes);
  } else {
    add(kOnlyGaudi3);
    legacy_checks ? add_syndromes(kLegacyGaudi3Syndromes) : add_syndromes(kGaudi3Syndromes);
  }
  if (chip == Chip::kNext || legacy_checks) return plan;
  plan.push_back({kDriverChecksPoint, "a case under the checks that the chip's driver turns on"});
  if (chip == Chip::kGaudi3) add(kPatcher);
  if (chip == Chip::kGaudi2) {
    plan.push_back({"size.zero", "an empty write"});
    std::erase_if(plan, [](const PlanPoint& point) { return point.name == "op.stride_dual"; });
  }
  return plan;
}

}  // namespace hblsim::stress
