// A card's sizes and times. card_params.cpp gives each one's meaning, range and source.
#pragma once

#include <cstdint>

#include "congestion/dcqcn_params.h"
#include "sim/config/chip.h"
#include "sim/config/param_table.h"
#include "sim/core/time.h"

namespace hblsim {

struct CardParams {
  // The chip's defaults.
  explicit CardParams(const ChipFacts& facts);
  void declare(ParamTable& table);
  // Throws std::invalid_argument where values contradict each other.
  void validate() const;

  Time cycles(std::uint64_t count) const {
    return Time{static_cast<std::int64_t>(count) *
                static_cast<std::int64_t>(1e6 / clock_mhz + 0.5)};
  }
  // How long `bytes` of payload take through the datapath.
  Time datapath_time(std::uint32_t bytes) const {
    return cycles((bytes + datapath_bytes - 1) / datapath_bytes);
  }

  const ChipFacts* chip;
  double clock_mhz;
  double port_gbps;
  std::uint32_t datapath_bytes;

  struct {
    std::uint32_t cycles = 4;
  } doorbell_fifo;
  struct {
    std::uint32_t cache_entries = 256;
    std::uint32_t cache_ways = 4;
    std::uint32_t hit_cycles = 3;
  } qp_context;
  struct {
    std::uint32_t cycles = 4;
    std::uint32_t turns = 8;
  } scheduler;
  struct {
    std::uint32_t prefetch_entries = 16;
    std::uint32_t entry_cycles = 1;
  } wqe_fetch;
  struct {
    std::uint32_t packet_cycles = 4;
    std::uint32_t slices = 48;
    std::uint64_t buffer_bytes;
  } tx;
  struct {
    Time latency = std::chrono::nanoseconds(100);
  } mac;
  struct {
    std::uint32_t packet_cycles = 4;
    std::uint32_t slices = 16;
    std::uint32_t xoff_cells = 714;
    std::uint32_t xon_cells = 648;
    std::uint32_t drop_cells = 1374;
    std::uint32_t small_drop_cells = 1437;
    bool pause = true;
    std::uint32_t credit_cells = 1;
    std::uint32_t shared_cells = 0;
  } rx;
  struct {
    std::uint32_t cycles = 2;
    std::uint32_t backlog_entries = 256;
  } cq_writer;
  struct {
    Time tick = std::chrono::microseconds(1);
  } timer;
  struct {
    Time interrupt_latency = std::chrono::microseconds(2);
  } event_queue;
  struct {
    std::uint32_t tlb_entries = 64;
    std::uint32_t tlb_ways = 4;
    std::uint32_t line_cache_entries = 16;
    std::uint32_t hit_cycles = 2;
  } mmu;
  struct {
    double gbps;
    Time latency = std::chrono::nanoseconds(260);
    std::uint32_t max_payload_bytes = 256;
    std::uint32_t overhead_bytes = 24;
  } pcie;
  struct {
    double gbps;
    Time latency = std::chrono::nanoseconds(200);
  } hbm;
  struct {
    std::uint32_t message_cycles = 16;
  } patcher;  // only on Gaudi3
  struct {
    Time latency = std::chrono::nanoseconds(100);
  } sync_manager;
  // Only for the imagined `next` chip.
  struct Next {
    std::uint64_t capabilities() const;

    bool rdma_read = true;
    bool rdma_write = true;
    bool atomics = true;
    bool xrc = true;
    bool tag_matching = true;
    std::uint32_t key_cache_entries = 256;
    std::uint32_t key_hit_cycles = 2;
    congestion::DcqcnParams dcqcn;
    bool uc = true;
    bool memory_windows = true;
    bool reregistration = true;
    bool zero_length_regions = true;
    bool zero_based_regions = true;
    bool multicast = true;
    bool resize = true;
    bool traffic_class = true;
  } next;
  bool legacy_checks = false;  // the checks on work are those of hblsim 0.1

  // These change no time, and so are not parameters.
  bool fast_paths = true;
  // Both ask something of the host: that it knows a hollow Payload, and that it leaves the data of
  // a DMA write as they are. hblsim's own hosts do.
  bool moves_payload = true;
  bool lends_payload_to_host = false;
};

}  // namespace hblsim
