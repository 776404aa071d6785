#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "sim/gaudi/back_pressure.h"

namespace hblsim::gaudi {

// Completes a requester's work as it is acknowledged: reads the receive entries from CI on, and
// signals each one whose PSNs have all been acknowledged, in order.
class Retire {
 public:
  Retire(QpTable& qps, Completions& completions, BackPressure& back_pressure);

  // From a visit, whenever something may have become complete.
  void poke(RequesterContext& qp, std::uint32_t qpn, Time at);

  // Called for each entry that a rendezvous had filled, with the count of those finished.
  std::function<void(std::uint32_t qpn, std::uint32_t count, Time)> on_filled_entry_retired;

  formats::regs::FetchAddResults fetch_add_results{};

 private:
  struct Read {
    std::uint32_t qpn;
    std::uint32_t index;
    std::size_t entry_bytes;
    std::vector<std::uint8_t> bytes;
    bool on_host;
  };
  using ReadPtr = std::shared_ptr<Read>;

  RetireWork decode(ChipRules::Raw entry, const QueueFacts& queue, std::uint32_t index) const;
  void retire_entries(RequesterContext& qp, const Read& read, Time at);
  void complete(const RequesterContext& qp, std::uint32_t qpn, std::uint32_t index,
                const RetireWork& work, Time at);

  QpTable& qps_;
  nic::PortServices& port_ = qps_.port;
  Completions& completions_;
  BackPressure& back_pressure_;
  TimedQueue<ReadPtr> arrivals_;
  std::set<std::uint32_t> held_;  // by a backlog of CQEs
};

}  // namespace hblsim::gaudi
