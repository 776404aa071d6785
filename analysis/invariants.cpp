#include "analysis/invariants.h"

#include <fmt/core.h>

#include "sim/fabric/cluster.h"

namespace hblsim {

std::vector<std::string> broken_invariants(const Cluster& cluster, const CardParams& params,
                                           const ActiveTime& active_time, const WqeTracker& wqes) {
  std::vector<std::string> lines;
  const Time length = active_time.length();
  unsigned senders = 0;
  for (const Site& site : cluster.sites()) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      const std::uint64_t bytes = cluster.counters({site.card, port}).payload_bytes;
      senders += bytes != 0 ? 1 : 0;
      if (length == Time{0} || transfer_time(bytes, params.port_gbps) <= length) continue;
      lines.push_back(fmt::format("{} sent {} bytes in {} ns, which is more than {} Gb/s",
                                  to_string(PortId{site.card, port}), bytes, to_ns(length),
                                  params.port_gbps));
    }
  }
  if (senders != 0 && active_time.goodput_gbps() > senders * params.port_gbps) {
    lines.push_back(fmt::format("the goodput is {} Gb/s, from {} links of {} Gb/s",
                                active_time.goodput_gbps(), senders, params.port_gbps));
  }
  if (active_time.delivered_bytes() != wqes.completed_bytes() + wqes.in_flight_bytes()) {
    lines.push_back(fmt::format("{} bytes were delivered, but {} completed and {} are in flight",
                                active_time.delivered_bytes(), wqes.completed_bytes(),
                                wqes.in_flight_bytes()));
  }
  return lines;
}

}  // namespace hblsim
