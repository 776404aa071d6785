// What the WQEs of a run waited for, where no resource's utilisation shows it.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "analysis/wqe_record.h"
#include "sim/probes/probe.h"

namespace hblsim {

class Waits : public Probe, public PathProbe, public WqeSink {
 public:
  struct Share {
    void add(bool yes) { ++all, hits += yes ? 1 : 0; }
    double value() const {
      return all == 0 ? 0 : static_cast<double>(hits) / static_cast<double>(all);
    }

    std::uint64_t all = 0, hits = 0;
  };
  struct Recovery {
    PortId port;
    Time length;
  };

  Waits(std::size_t cards, Probes& probes);

  // The port that spent longest on sending packets again, and on waiting to do so.
  Recovery longest_recovery() const;
  // The most time that stores to any one port's registers followed each other with no gap.
  Time longest_storing() const;

  void register_write(unsigned card, std::uint64_t address, Raw data, Time delay) override;
  void patched(PortId where, std::uint32_t qpn, std::uint32_t pi, Entries /*written*/, Time arrived,
               Time dequeued, Time at) override {
    rung(where, qpn, pi, arrived, dequeued, at);
  }
  void fetched(PortId where, std::uint32_t qpn, Entries entries, Time asked, Time at) override;
  void sent(PortId where, const Packet& packet, Time at) override;
  void executed(PortId where, const Packet& packet, Time at) override;
  void rung(PortId where, std::uint32_t qpn, std::uint32_t pi, Time arrived, Time dequeued,
            Time at) override;
  void acknowledged(PortId where, std::uint32_t qpn, std::uint32_t first_unacked_psn,
                    Time at) override;
  void take(const WqeRecord& wqe) override;

  Share fetches_from_host, reads_from_host, writes_to_host;
  Share turns_after_ack;  // which a congestion window held back
  Time in_flight{0};      // with at least one WQE under way

 private:
  struct Port {
    Time last_data{0};
    Time recovery{0};
    Time last_ack = kNever;
    std::uint32_t acked_qpn = 0;
  };

  struct Stores {
    Time last{0};
    Time busy{0};
  };

  Port& state_of(PortId where);

  std::vector<Port> ports_;
  std::map<std::pair<unsigned, std::uint64_t>, Stores> stores_;  // by card and window
  Time in_flight_until_{0};
};

}  // namespace hblsim
