// How busy each resource was, and how often the caches hit, while the NICs worked. What the driver
// does before the first doorbell and after a port's last packet is left out.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/cpu_time.h"
#include "sim/config/card_params.h"
#include "sim/core/fifo.h"
#include "sim/core/resource.h"
#include "sim/probes/probe.h"

namespace hblsim {

class Cluster;
class Network;
struct Topology;

struct Load {
  // A server is busy with one thing at a time. A window holds work while something else is done,
  // so it is full either because it is too small or because a server behind it is saturated.
  enum class Kind : std::uint8_t { kServer, kWindow };

  std::string_view state() const { return kind == Kind::kServer ? "busy" : "full"; }

  std::string_view resource;
  std::string place;             // "hbl_0 port 1"
  std::optional<unsigned> card;  // for a switch's port, the one that it sends to; none for a trunk
  std::optional<unsigned> port;  // none for what a card's ports share
  double utilisation;            // 0 to 1
  Kind kind = Kind::kServer;
};

class Utilisation : public Probe, public PathProbe {
 public:
  // From the one that is last on a WQE's path.
  static constexpr auto kWindows = std::to_array<std::string_view>(
      {"rx_slices", "tx_buffer", "tx_slices", "scheduler_turns", "qp_turn", "doorbell_fifo"});

  // `cluster` and `params` must outlive it, and it the run.
  Utilisation(Cluster& cluster, const CardParams& params, Probes& probes);

  // Of the resources that did anything, busiest first.
  std::vector<Load> loads(Time active_time, CpuTime& cpu_time) const;
  // Nothing if there was no lookup.
  std::optional<double> context_hit_rate() const;
  std::optional<double> tlb_hit_rate() const;

  void posted(PortId where, Time at) override;
  void fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time at) override;
  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw swqe, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void executed(PortId where, const Packet& packet, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void closed(PortId where, std::uint32_t qpn) override;

 private:
  struct Meter {
    std::string_view name;
    const Resource* resource;
    Time first{0}, last{0};  // readings of its busy time
  };
  struct Lookups {
    std::uint64_t context_hits = 0, context_misses = 0, tlb_hits = 0, tlb_misses = 0;
  };
  // From the fetch until the transmitter begins the last entry.
  struct Turns {
    Time length{0};
    Time counted_until{0};
  };
  struct PortState {
    std::vector<Meter> meters;
    const formats::regs::PortCounters* counters = nullptr;
    Lookups first, last;
    // Sums of how long each user held a part of a window.
    double rx_slices_ns = 0, tx_slices_ns = 0, tx_buffer_byte_ns = 0;
    std::unordered_map<std::uint32_t, Turns> turns;  // by QP
    Time closed_turns{0}, busiest_closed_qp{0};
    Fifo<Time> rx_slices_freed;
  };
  struct CardState {
    std::vector<Meter> meters;
    std::vector<PortState> ports;
  };

  PortState& state_of(PortId where) { return cards_[where.card].ports[where.port]; }
  void read_meters(PortId where);
  // Of those that have no meter, in the order of kWindows.
  std::vector<double> windows_full_ns(const PortState& port) const;
  std::optional<double> hit_rate(std::uint64_t Lookups::*hits,
                                 std::uint64_t Lookups::*misses) const;

  const Network& network_;
  const Topology& topology_;
  const CardParams& params_;
  std::vector<CardState> cards_;
  bool began_ = false;
};

}  // namespace hblsim
