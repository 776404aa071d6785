#include "driver_shim/kernel/base/counters.h"

#include <initializer_list>

namespace hblsim::kernel {
namespace {

class List {
 public:
  struct Entry {
    const char* name;
    std::uint64_t value = 0;
  };

  void add(const std::string& prefix, std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) counters.push_back({prefix + entry.name, entry.value});
  }
  void add_numbered(const std::string& prefix, unsigned count) {
    for (unsigned i = 0; i < count; ++i) counters.push_back({prefix + std::to_string(i), 0});
  }
  void add_sizes(const std::string& prefix, const formats::regs::MacCounters& mac) {
    constexpr std::array kSizes{"64",        "65to127",    "128to255", "256to511",
                                "512to1023", "1024to1518", "1519toMax"};
    for (std::size_t i = 0; i < kSizes.size(); ++i) {
      counters.push_back({prefix + "Pkts" + kSizes[i] + "Octets", mac.frames_by_size[i]});
    }
  }

  std::vector<Counter> counters;
};

std::uint64_t unicast(const formats::regs::MacCounters& mac) {
  return mac.frames - std::min(mac.frames, mac.broadcast_frames + mac.pause_frames);
}

}  // namespace

std::vector<Counter> name_counters(const formats::regs::PortCounters& counters) {
  const auto& rx = counters.rx;
  const auto& tx = counters.tx;
  List list;
  list.add("pcs_", {{"local_faults"},
                    {"remote_faults"},
                    {"remote_fault_reconfig"},
                    {"link_restores"},
                    {"link_toggles", counters.link_toggles}});
  list.add("spmu_", {{"req_out_of_range_psn", counters.stale_acks},
                     {"req_unset_psn", counters.unsent_psn_acks},
                     {"res_duplicate_psn", counters.duplicate_psns},
                     {"res_out_of_sequence_psn", counters.out_of_sequence_psns}});

  list.add("rx_", {{"Octets", rx.octets},
                   {"OctetsReceivedOK", rx.octets},
                   {"aAlignmentErrors"},
                   {"aPAUSEMACCtrlFramesReceived", rx.pause_frames},
                   {"aFrameTooLongErrors"},
                   {"aInRangeLengthErrors"},
                   {"aFramesReceivedOK", rx.frames},
                   {"aFrameCheckSequenceErrors", counters.rx_checksum_errors},
                   {"VLANReceivedOK"},
                   {"ifInErrors", counters.rx_checksum_errors},
                   {"ifInUcastPkts", unicast(rx)},
                   {"ifInMulticastPkts"},
                   {"ifInBroadcastPkts", rx.broadcast_frames},
                   {"DropEvents", counters.rx_buffer_drops},
                   {"Pkts", rx.frames},
                   {"UndersizePkts"}});
  list.add_sizes("rx_", rx);
  list.add("rx_", {{"OversizePkts"}, {"Jabbers"}, {"Fragments"}});
  list.add_numbered("rx_aCBFCPAUSERx", 8);
  list.add("rx_", {{"aMACControlFramesReceived", rx.pause_frames}});

  list.add("cw_", {{"corrected_accum"}, {"uncorrect_accum"}, {"corrected"}, {"uncorrect"}});
  list.add_numbered("symbol_err_corrected_lane_", 4);
  for (const char* stage : {"pre_FEC_SER_", "post_FEC_SER_"}) {
    list.add(stage, {{"int"}, {"exp (negative)"}});
  }

  list.add("tx_", {{"Octets", tx.octets},
                   {"OctetsTransmittedOK", tx.octets},
                   {"aPAUSEMACCtrlFramesTransmitted", tx.pause_frames},
                   {"aFramesTransmittedOK", tx.frames},
                   {"VLANTransmittedOK"},
                   {"ifOutErrors"},
                   {"ifOutUcastPkts", unicast(tx)},
                   {"ifOutMulticastPkts"},
                   {"ifOutBroadcastPkts", tx.broadcast_frames}});
  list.add_sizes("tx_", tx);
  list.add_numbered("tx_aCBFCPAUSETx", 8);
  list.add("tx_", {{"aMACControlFramesTx", tx.pause_frames}, {"Pkts", tx.frames}});

  list.add("", {{"Congestion Q err"},
                {"Eth DB fifo overrun"},
                {"bandwidth_gbps_int"},
                {"bandwidth_gbps_frac"},
                {"last_data_latency_usec_int"},
                {"last_data_latency_usec_frac"}});
  return std::move(list.counters);
}

}  // namespace hblsim::kernel
