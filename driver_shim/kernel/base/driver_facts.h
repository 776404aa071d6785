// All that the drivers do differently from one chip to the next.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/abi/accel.h"
#include "formats/abi/hbl.h"
#include "sim/config/chip.h"

namespace hblsim::kernel {

struct IdRange {
  std::uint32_t first;
  std::uint32_t count;

  std::uint32_t last() const { return first + count - 1; }
  bool contains(std::uint32_t id) const { return id - first < count; }
};

// The numbers that a program can get of one resource. Two ports make a macro; where they share the
// resource, the odd port's numbers follow the even port's.
struct Numbering {
  IdRange even_port;
  std::uint32_t odd_port_offset = 0;

  // `port` is the hardware's.
  IdRange of(unsigned port) const {
    return {even_port.first + port % 2 * odd_port_offset, even_port.count};
  }
};

struct DriverFacts {
  bool has_collective_qps() const { return scale_up_ids.count != 0; }
  // `array` is one of the two collective ones of hbl::wq_array.
  IdRange collective_ids(unsigned array) const {
    return array == formats::abi::hbl::wq_array::kScaleUp ? scale_up_ids : scale_out_ids;
  }

  // Identity.
  std::string_view device_type;
  std::uint16_t pci_subsystem;
  unsigned pcie_generation;
  formats::abi::accel::HwIpInfo hw_ip;  // the fields that nothing else here gives
  std::uint32_t abi_version = formats::abi::hbl::kAbiVersion;
  std::string_view description{};
  bool channel_adapter = false;  // a standard RoCE device, with a GUID and only RoCE v2 GIDs

  unsigned plls;
  unsigned nic_pll;  // the index of the NIC's

  // Device virtual addresses.
  AddressRange host_range;
  std::uint64_t host_reserved_from;  // to the range's end, only hints lead here
  std::uint64_t scratch_bytes;       // mapped at open, after the range's first 4 GiB
  std::uint64_t huge_range_base;
  AddressRange device_reserved;

  // HBM.
  std::uint64_t driver_hbm_bytes;  // at its start
  std::uint64_t hbm_page_bytes;
  std::uint64_t hbm_page_sizes;  // those that ALLOC may ask for; 0 if there is no choice
  bool on_demand_paging;

  // MAP_BLOCK.
  bool maps_doorbell_pages;  // only where the pages' addresses are known
  unsigned sync_groups;      // per manager
  std::uint32_t sync_group_bytes;

  // The NIC.
  std::uint8_t link_speed;  // as ibv_query_port gives it, for two lanes
  std::string_view link_rate;
  std::uint32_t qps;  // contexts per port
  // Just below a port's QPs lies Ethernet's, and below its CQs the driver's own.
  Numbering qp_numbers;
  Numbering cq_numbers;
  Numbering fifo_numbers;
  Numbering encap_numbers;
  IdRange scale_up_ids{};  // of collective QPs
  IdRange scale_out_ids{};
  std::uint32_t fifo_bytes;        // of one for doorbells or congestion messages
  std::uint32_t macro_fifo_bytes;  // for all the user FIFOs of two ports
  bool own_user_pages;             // each FIFO and CQ has its register at the start of a page
  bool fifo_events_give_id;        // else the id less one
  std::uint32_t min_wq_entries;
  bool checks_rendezvous_ring;  // at RTR
  bool plain_ports;             // a port that is not advanced does linear writes only
  bool window_on_internal_ports;
  std::uint32_t default_measured_window;  // with congestion control, if the program gives none
  bool frames_take_qp_priority;           // else 3 for requests and 2 for acknowledgements
  bool macro_back_pressure;  // a macro's ports share the addresses, and thresholds follow each ring
  unsigned back_pressure_addresses;
  std::uint32_t max_back_pressure_offset;
  bool tunnels_external_ports;
  bool any_tunnel;  // else only 32 bytes over UDP
  bool rings_are_powers_of_two;
  bool peer_ring_must_be_larger;  // four times, against a hang in rendezvous rollback
  bool qp_loopback;
  bool fetch_add_results = false;  // can go to two addresses of a port
  std::uint32_t timeout_syndrome;
  bool (*is_request_error)(std::uint32_t syndrome);  // IBV_EVENT_QP_REQ_ERR, else QP_FATAL
};

const DriverFacts& driver_facts(Chip chip);

inline constexpr std::string_view kFirmwareVersion = "1.18.0";
inline constexpr std::uint64_t kFirmwareNumber = std::uint64_t{1} << 32 | 18 << 16;
inline constexpr std::uint8_t kPciRevision = 1;

}  // namespace hblsim::kernel
