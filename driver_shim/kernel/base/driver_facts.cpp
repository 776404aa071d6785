#include "driver_shim/kernel/base/driver_facts.h"

#include <algorithm>

#include "formats/abi/next.h"

namespace hblsim::kernel {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kHostRangeBytes = std::uint64_t{1} << 47;

constexpr DriverFacts kGaudi2Driver{
    .device_type = "GAUDI2",
    .pci_subsystem = 0x1020,
    .pcie_generation = 4,
    .hw_ip = {.num_of_events = 1322,
              .decoder_enabled_mask = 0x3FF,
              .first_available_interrupt_id = 257,
              .server_type = 5,
              .tpc_enabled_mask = 0xFF,
              .mme_master_slave_mode = 1,
              .card_name = {"HL225"},
              .tpc_enabled_mask_ext = 0x1FF'FFFF,
              .edma_enabled_mask = 0xFF,
              .number_of_user_interrupts = 255,
              .mme_enabled_mask = 0xF,
              .rotator_enabled_mask = 3,
              .sched_arc_enabled_mask = 0x3F},
    .plls = 12,
    .nic_pll = 4,
    .host_range = {0xFFF0'0000'0000'0000, kHostRangeBytes},
    .host_reserved_from = 0xFFF0'77FF'FFFF'0000,
    .scratch_bytes = 2 * kMiB,
    .huge_range_base = 0xFFF0'8000'0000'0000,
    .device_reserved = {0x1001'5000'0000'0000, 0x2000'0000'0000},
    .driver_hbm_bytes = 768 * kMiB,
    .hbm_page_bytes = 768 * kMiB,
    .hbm_page_sizes = 0,
    .on_demand_paging = false,
    .maps_doorbell_pages = true,
    .sync_groups = 1,
    .sync_group_bytes = 0x1'4000,
    .link_speed = 64,
    .link_rate = "100 Gb/sec (2X HDR)",
    .qps = 8192,
    .qp_numbers = {{1, 8191}},
    .cq_numbers = {{2, 14}},
    .fifo_numbers = {{1, 30}},
    .encap_numbers = {{0, 1}, 2},
    .fifo_bytes = 512,
    .macro_fifo_bytes = 2 * 30 * 512,
    .own_user_pages = false,
    .fifo_events_give_id = false,
    .min_wq_entries = 16,
    .checks_rendezvous_ring = false,
    .plain_ports = false,
    .window_on_internal_ports = false,
    .default_measured_window = 1 << 23,
    .frames_take_qp_priority = false,
    .macro_back_pressure = false,
    .back_pressure_addresses = 2,
    .max_back_pressure_offset = 0x7FF'FFFF,
    .tunnels_external_ports = true,
    .any_tunnel = false,
    .rings_are_powers_of_two = false,
    .peer_ring_must_be_larger = true,
    .qp_loopback = false,
    .timeout_syndrome = 0x40,
    .is_request_error =
        [](std::uint32_t syndrome) {
          return syndrome == 0x0B || syndrome == 0x0E || syndrome == 0x0F ||
                 (syndrome >= 0x41 && syndrome <= 0x4B);
        },
};

constexpr DriverFacts kGaudi3Driver{
    .device_type = "GAUDI3",
    .pci_subsystem = 0x1060,
    .pcie_generation = 5,
    .hw_ip = {.server_type = 10, .card_name = {"HL325"}},
    .plls = 14,
    .nic_pll = 3,
    .host_range = {0xFF70'0000'0000'0000, kHostRangeBytes},
    .host_reserved_from = 0xFF70'7800'0000'0000,
    .scratch_bytes = 0,
    .huge_range_base = 0xFFF0'0000'0000'0000,
    .device_reserved = {0x0201'E000'0000'0000, 0x2000'0000'0000},
    .driver_hbm_bytes = 704 * kMiB,
    .hbm_page_bytes = 32 * kMiB,
    .hbm_page_sizes = (32 | 64 | 256 | 512 | 1024 | 2048) * kMiB,
    .on_demand_paging = true,
    .maps_doorbell_pages = false,
    .sync_groups = 2,
    .sync_group_bytes = 0x1'0000,
    .link_speed = 128,
    .link_rate = "200 Gb/sec (2X NDR)",
    .qps = 32768,
    .qp_numbers = {{1, 8191}, 8192},
    .cq_numbers = {{1, 7}, 8},
    .fifo_numbers = {{1, 11}, 12},
    .encap_numbers = {{1, 3}, 4},
    .scale_up_ids = {16384, 128},
    .scale_out_ids = {16512, 8064},
    .fifo_bytes = 128,
    .macro_fifo_bytes = 4096 - 2 * 64,  // Ethernet has the rest
    .own_user_pages = true,
    .fifo_events_give_id = true,
    .min_wq_entries = 4,
    .checks_rendezvous_ring = true,
    .plain_ports = true,
    .window_on_internal_ports = true,
    .default_measured_window = 1024,
    .frames_take_qp_priority = true,
    .macro_back_pressure = true,
    .back_pressure_addresses = 16,
    .max_back_pressure_offset = 0x1FFF'FFFF,
    .tunnels_external_ports = false,
    .any_tunnel = true,
    .rings_are_powers_of_two = true,
    .peer_ring_must_be_larger = false,
    .qp_loopback = true,
    .fetch_add_results = true,
    .timeout_syndrome = 0x342,
    .is_request_error =
        [](std::uint32_t syndrome) {
          constexpr std::array<std::uint32_t, 6> kOfContext{0x2C0, 0x2C1, 0x340,
                                                            0x341, 0x380, 0x381};
          const std::uint32_t source = syndrome & ~0x7FU;
          const std::uint32_t cause = syndrome & 0x7FU;
          const bool of_packet = (source == 0x200 || source == 0x300) &&
                                 (cause == 17 || (cause >= 20 && cause <= 22) || cause == 24);
          return syndrome <= 0x004 || of_packet || std::ranges::count(kOfContext, syndrome) != 0;
        },
};

// Its memory and links are Gaudi3's. It has an RDMA driver of its own, in next/.
constexpr DriverFacts kNextDriver = [] {
  DriverFacts facts = kGaudi3Driver;
  facts.device_type = "NEXT";
  facts.pci_subsystem = formats::next::kPciDevice;
  facts.hw_ip.card_name = {"imagined"};
  facts.abi_version = formats::abi::next::kAbiVersion;
  facts.description = "hblsim next (imagined: no such chip exists)";
  facts.channel_adapter = true;
  return facts;
}();

}  // namespace

const DriverFacts& driver_facts(Chip chip) {
  if (chip == Chip::kNext) return kNextDriver;
  return chip == Chip::kGaudi2 ? kGaudi2Driver : kGaudi3Driver;
}

}  // namespace hblsim::kernel
