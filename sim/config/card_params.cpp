#include "sim/config/card_params.h"

#include <stdexcept>
#include <string>
#include <utility>

#include "formats/next/registers.h"

namespace hblsim {

CardParams::CardParams(const ChipFacts& facts) : chip(&facts) {
  const bool gaudi2 = facts.chip == Chip::kGaudi2;
  clock_mhz = gaudi2 ? 450 : 533;
  port_gbps = gaudi2 ? 100 : 200;
  datapath_bytes = gaudi2 ? 64 : 128;
  tx.buffer_bytes = gaudi2 ? 64 << 10 : 128 << 10;
  pcie.gbps = gaudi2 ? 252 : 504;
  next.dcqcn = congestion::DcqcnParams::for_line(port_gbps);
  hbm.gbps = gaudi2 ? 16707 : 25065;
  if (facts.chip != Chip::kGaudi3) return;
  // The driver counts credits of 512 bytes. It puts the drop threshold beyond the buffer's 512.
  rx.credit_cells = 4;
  rx.shared_cells = 410 * rx.credit_cells;
  rx.xoff_cells = 411 * rx.credit_cells;
  rx.xon_cells = 376 * rx.credit_cells;
  rx.drop_cells = rx.small_drop_cells = 513 * rx.credit_cells;
}

void CardParams::declare(ParamTable& table) {
  using Value = decltype(Param::value);
  constexpr double kMillisecondNs = 1e6;
  const std::string driver = "the hbl kernel driver";
  const auto add = [&](Basis basis, std::string source, const char* key, Value value, double min,
                       double max, const char* meaning, bool power_of_two = false) {
    if (chip->chip == Chip::kNext) {
      basis = Basis::kAssumed;
      source = "an imagined chip, which borrows a Gaudi's figures";
    }
    table.declare({key, value, min, max, basis, std::move(source), meaning, power_of_two});
  };
  const auto assumed = [&](const char* key, Value value, double min, double max,
                           const char* meaning, bool power_of_two = false) {
    add(Basis::kAssumed, "no published figure", key, value, min, max, meaning, power_of_two);
  };
  const auto cells = [&](const char* key, std::uint32_t& value, const char* meaning) {
    add(Basis::kPublished, driver, key, &value, 1, 1 << 20, meaning);
  };

  add(Basis::kPublished, driver, "nic.clock_mhz", &clock_mhz, 1, 10000, "the engines' clock");
  if (chip->chip != Chip::kNext) {
    add(Basis::kAssumed, "hblsim's own", "nic.legacy_checks", &legacy_checks, 0, 1,
        "whether work is checked as hblsim 0.1 did, and not as the driver sets the chip to");
  }
  add(Basis::kPublished, driver, "port.rate_gbps", &port_gbps, 0.1, 10000, "each port's line rate");
  assumed("nic.datapath_bytes", &datapath_bytes, 1, 8192,
          "payload that a port moves each cycle, in each direction");

  assumed("doorbell_fifo.entry_cycles", &doorbell_fifo.cycles, 1, 1e6, "to take one doorbell");
  if (chip->chip == Chip::kGaudi3) {
    assumed("patcher.message_cycles", &patcher.message_cycles, 1, 1e6,
            "to read one message from its FIFO, and work out its WQEs");
  }

  assumed("qp_context.cache_entries", &qp_context.cache_entries, 1, 32768,
          "contexts in each of a port's caches: two on a Gaudi, one on next", true);
  assumed("qp_context.cache_ways", &qp_context.cache_ways, 1, 256, "their associativity", true);
  assumed("qp_context.hit_cycles", &qp_context.hit_cycles, 1, 1e6,
          "to read, modify and write a cached context");

  assumed("scheduler.pick_cycles", &scheduler.cycles, 1, 1e6, "to pick the next QP");
  assumed("scheduler.turns", &scheduler.turns, 1, 256, "QPs being fetched or sent at once");

  assumed("wqe_fetch.prefetch_entries", &wqe_fetch.prefetch_entries, 1, 256,
          "entries read from a ring at once");
  assumed("wqe_fetch.entry_cycles", &wqe_fetch.entry_cycles, 1, 1e6, "to check one entry");

  assumed("tx.packet_cycles", &tx.packet_cycles, 1, 1e6, "to build one packet's headers");
  add(Basis::kDerived, "the width of a register mask in " + driver, "tx.slices", &tx.slices, 1,
      4096, "packets between payload read and wire");
  assumed("tx.buffer_bytes", &tx.buffer_bytes, 8192, 1 << 26, "their payload, at most");

  assumed("mac.latency_ns", &mac.latency, 0, kMillisecondNs,
          "through MAC, FEC and SerDes, at each end of a link");

  assumed("rx.packet_cycles", &rx.packet_cycles, 1, 1e6, "to parse and check one packet");
  add(Basis::kDerived, "the width of a register field in " + driver, "rx.slices", &rx.slices, 1,
      4096, "packets being written to memory at once");
  cells("rx.xoff_cells", rx.xoff_cells, "128-byte cells in use at which the port pauses its peer");
  cells("rx.xon_cells", rx.xon_cells, "... at which it lets the peer go on");
  cells("rx.drop_cells", rx.drop_cells, "... above which it drops frames");
  cells("rx.small_drop_cells", rx.small_drop_cells, "... above which it drops one-cell frames");
  if (chip->chip == Chip::kGaudi3) {
    add(Basis::kPublished, driver, "rx.credit_cells", &rx.credit_cells, 1, 64,
        "a frame takes a multiple of this many cells", true);
    add(Basis::kPublished, driver, "rx.shared_cells", &rx.shared_cells, 0, 1 << 20,
        "cells that a macro's two ports share, and that count towards the thresholds of both");
  }
  add(Basis::kPublished, driver, "rx.pause", &rx.pause, 0, 1, "whether ports send pause frames");

  assumed("cq_writer.entry_cycles", &cq_writer.cycles, 1, 1e6, "to write a CQE and its index");
  assumed("cq_writer.backlog_entries", &cq_writer.backlog_entries, 1, 1 << 20,
          "CQEs that can wait for room in their rings before the receive path stalls");

  add(Basis::kPublished, driver, "timer.tick_ns", &timer.tick, 1, kMillisecondNs,
      "resolution of the retransmission timers");
  assumed("event_queue.interrupt_latency_ns", &event_queue.interrupt_latency, 0, kMillisecondNs,
          "from an event's arrival in memory to the driver's handler");
  if (chip->chip != Chip::kNext) {
    assumed("sync_manager.latency_ns", &sync_manager.latency, 1, kMillisecondNs,
            "from a monitor's firing to its payloads' arrival");
  }

  assumed("mmu.tlb_entries", &mmu.tlb_entries, 1, 1 << 16, "translations cached by each port",
          true);
  assumed("mmu.tlb_ways", &mmu.tlb_ways, 1, 256, "their associativity", true);
  assumed("mmu.line_cache_entries", &mmu.line_cache_entries, 1, 1024,
          "128-byte lines of page table cached by each port", true);
  assumed("mmu.hit_cycles", &mmu.hit_cycles, 1, 1e6, "for a lookup, and for each hop of a walk");

  add(Basis::kDerived, "16 lanes of Gen4 (Gaudi2) or Gen5 (Gaudi3), after 128b/130b coding",
      "pcie.rate_gbps", &pcie.gbps, 0.1, 1e5, "in each direction");
  add(Basis::kAssumed, "half a DMA read on other hardware", "pcie.latency_ns", &pcie.latency, 0,
      kMillisecondNs, "one way, between the card and host memory or the CPU");
  assumed("pcie.max_payload_bytes", &pcie.max_payload_bytes, 64, 4096, "data in one TLP", true);
  assumed("pcie.overhead_bytes", &pcie.overhead_bytes, 0, 4096, "header and framing of one TLP");

  add(Basis::kPublished, "the cost model of Intel's graph compiler", "hbm.rate_gbps", &hbm.gbps,
      0.1, 1e6, "reads and writes together");
  assumed("hbm.latency_ns", &hbm.latency, 0, kMillisecondNs, "of one access from the NIC");

  if (chip->chip != Chip::kNext) return;
  assumed("next.rdma_read", &next.rdma_read, 0, 1, "whether the card can do RDMA reads");
  assumed("next.rdma_write", &next.rdma_write, 0, 1, "... RDMA writes");
  assumed("next.atomics", &next.atomics, 0, 1, "... compare-and-swap and fetch-and-add");
  assumed("next.xrc", &next.xrc, 0, 1, "... XRC");
  assumed("next.tag_matching", &next.tag_matching, 0, 1, "... tag matching");
  assumed("next.uc", &next.uc, 0, 1, "... unreliable connections");
  assumed("next.memory_windows", &next.memory_windows, 0, 1, "... memory windows");
  assumed("next.reregistration", &next.reregistration, 0, 1, "... changes to a region");
  assumed("next.zero_length_regions", &next.zero_length_regions, 0, 1, "... regions of no bytes");
  assumed("next.zero_based_regions", &next.zero_based_regions, 0, 1,
          "... regions and windows that are addressed from 0");
  assumed("next.multicast", &next.multicast, 0, 1, "... multicast");
  assumed("next.resize", &next.resize, 0, 1, "... the resizing of CQs and SRQs");
  assumed("next.traffic_class", &next.traffic_class, 0, 1,
          "... an address's traffic class and hop limit");
  assumed("next.key_cache_entries", &next.key_cache_entries, 1, 1 << 20,
          "memory regions cached by the card", true);
  assumed("next.key_hit_cycles", &next.key_hit_cycles, 0, 1e6, "to check a cached key");
  next.dcqcn.visit(
      [&](const char* key, double& value, double min, double max, const char* meaning) {
        table.declare({std::string("next.dcqcn_") + key, &value, min, max, Basis::kAssumed,
                       "the DCQCN paper, scaled to 200 Gb/s", meaning});
      });
}

std::uint64_t CardParams::Next::capabilities() const {
  namespace bit = formats::next::regs::capability;
  return (rdma_read ? bit::kRdmaRead : 0) | (rdma_write ? bit::kRdmaWrite : 0) |
         (atomics ? bit::kAtomics : 0) | (xrc ? bit::kXrc : 0) |
         (tag_matching ? bit::kTagMatching : 0) | (uc ? bit::kUc : 0) |
         (memory_windows ? bit::kMemoryWindows : 0) | (reregistration ? bit::kReregistration : 0) |
         (zero_length_regions ? bit::kZeroLengthRegions : 0) |
         (zero_based_regions ? bit::kZeroBasedRegions : 0) | (multicast ? bit::kMulticast : 0) |
         (resize ? bit::kResize : 0) | (traffic_class ? bit::kTrafficClass : 0);
}

void CardParams::validate() const {
  if (rx.xon_cells > rx.xoff_cells || rx.xoff_cells > rx.drop_cells ||
      rx.drop_cells > rx.small_drop_cells) {
    throw std::invalid_argument(
        "rx.xon_cells, rx.xoff_cells, rx.drop_cells and rx.small_drop_cells must not decrease in "
        "that order");
  }
  const std::uint32_t largest = (66 + rx.credit_cells - 1) / rx.credit_cells * rx.credit_cells;
  if (rx.drop_cells < largest) {
    throw std::invalid_argument("rx.drop_cells must be at least " + std::to_string(largest) +
                                ", to hold the largest frame");
  }
}

}  // namespace hblsim
