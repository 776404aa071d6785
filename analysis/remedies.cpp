#include "analysis/remedies.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace hblsim {
namespace {

enum class Change : std::uint8_t { kRaise, kLower, kLargest };
using enum Change;

struct Remedy {
  std::string_view name;
  std::string_view key;
  Change change;
};

constexpr auto kRemedies = std::to_array<Remedy>({
    {"wire", "port.rate_gbps", kRaise},
    {"switch_port", "port.rate_gbps", kRaise},
    {"ecmp", "switch.spray", kLargest},
    {"link_latency", "mac.latency_ns", kLower},
    {"link_latency", "link.internal_latency_ns", kLower},
    {"link_latency", "link.external_latency_ns", kLower},
    {"link_latency", "link.trunk_latency_ns", kLower},
    {"link_latency", "switch.latency_ns", kLower},
    {"pcie_to_host", "pcie.rate_gbps", kRaise},
    {"pcie_from_host", "pcie.rate_gbps", kRaise},
    {"pcie_latency", "pcie.latency_ns", kLower},
    {"hbm", "hbm.rate_gbps", kRaise},
    {"hbm_latency", "hbm.latency_ns", kLower},
    {"mmu", "mmu.tlb_entries", kLargest},
    {"mmu", "mmu.line_cache_entries", kLargest},
    {"mmu", "mmu.hit_cycles", kLower},
    {"mmu", "next.key_cache_entries", kLargest},
    {"mmu", "next.key_hit_cycles", kLower},
    {"qp_context", "qp_context.cache_entries", kLargest},
    {"qp_context", "qp_context.hit_cycles", kLower},
    {"requester_context", "qp_context.cache_entries", kLargest},
    {"requester_context", "qp_context.hit_cycles", kLower},
    {"responder_context", "qp_context.cache_entries", kLargest},
    {"responder_context", "qp_context.hit_cycles", kLower},
    {"doorbell_fifo", "doorbell_fifo.entry_cycles", kLower},
    {"scheduler", "scheduler.pick_cycles", kLower},
    {"scheduler_turns", "scheduler.turns", kRaise},
    {"qp_turn", "wqe_fetch.prefetch_entries", kRaise},
    {"wqe_fetch", "wqe_fetch.entry_cycles", kLower},
    {"tx_builder", "tx.packet_cycles", kLower},
    {"reply_builder", "tx.packet_cycles", kLower},
    {"tx_slices", "tx.slices", kRaise},
    {"tx_buffer", "tx.buffer_bytes", kRaise},
    {"tx_datapath", "nic.datapath_bytes", kRaise},
    {"rx_datapath", "nic.datapath_bytes", kRaise},
    {"rx_parser", "rx.packet_cycles", kLower},
    {"rx_slices", "rx.slices", kRaise},
    {"cq_writer", "cq_writer.entry_cycles", kLower},
    {"cpu", "host.cpu_scale", kLower},
    {"cpu", "host.store_ns", kLower},
    {"cpu", "host.load_ns", kLower},
});

// Calls `visit(change, param, default)` for those of the parameters that the chip has.
template <class Visit>
void for_each_param(const ParamTable& values, const ParamTable& defaults, std::string_view name,
                    Visit visit) {
  for (const Remedy& remedy : kRemedies) {
    if (remedy.name != name) continue;
    const auto param = std::ranges::find(values.params(), remedy.key, &Param::key);
    if (param == values.params().end()) continue;
    // A default of 0 means that the cost is not modelled.
    const double usual = defaults.find(remedy.key).number();
    visit(remedy.change, *param, usual != 0 ? usual : param->number());
  }
}

}  // namespace

std::vector<std::string_view> Remedies::names() {
  std::vector<std::string_view> all{kLoss, kTrunk};
  for (const Remedy& remedy : kRemedies) {
    if (remedy.name != all.back()) all.push_back(remedy.name);
  }
  return all;
}

std::vector<std::string> Remedies::settings(std::string_view name) const {
  std::vector<std::string> all;
  for_each_param(values_, defaults_, name, [&](Change change, const Param& param, double usual) {
    const double now = param.number();
    double better = change == kLargest ? param.max
                    : change == kRaise ? std::max(2 * now, usual)
                                       : std::min(now / 2, usual);
    if (!std::holds_alternative<double*>(param.value)) better = std::floor(better);
    better = std::clamp(better, param.min, param.max);
    if (better != now) all.push_back(fmt::format("{}={}", param.key, better));
  });
  return all;
}

double Remedies::handicap(std::string_view name) const {
  double worst = 0;
  for_each_param(values_, defaults_, name, [&](Change change, const Param& param, double usual) {
    const double ratio = usual == 0 ? 1 : param.number() / usual;
    worst = std::max(worst, change == kLower ? ratio : 1 / ratio);
  });
  return worst;
}

}  // namespace hblsim
