#include "cli/report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/about.h"
#include "cli/fabric_report.h"
#include "sim/config/quantity.h"
#include "sim/core/timed_event.h"

namespace hblsim::cli {
namespace {

using Json = nlohmann::ordered_json;
using formats::regs::MacCounters;
using formats::regs::PortCounters;

struct Counter {
  const char* name;
  std::uint64_t PortCounters::*member;
};

constexpr auto kCounters = std::to_array<Counter>({
    {"data_packets", &PortCounters::data_packets},
    {"retransmitted_packets", &PortCounters::retransmitted_packets},
    {"payload_bytes", &PortCounters::payload_bytes},
    {"doorbells", &PortCounters::doorbells},
    {"wqes", &PortCounters::wqes},
    {"cqes", &PortCounters::cqes},
    {"cq_stalls", &PortCounters::cq_stalls},
    {"qp_errors", &PortCounters::qp_errors},
    {"mmu_faults", &PortCounters::mmu_faults},
    {"key_hits", &PortCounters::key_hits},
    {"key_misses", &PortCounters::key_misses},
    {"receiver_not_ready", &PortCounters::receiver_not_ready},
    {"timeouts", &PortCounters::timeouts},
    {"ecn_marks", &PortCounters::ecn_marks},
    {"rx_checksum_errors", &PortCounters::rx_checksum_errors},
    {"rx_buffer_drops", &PortCounters::rx_buffer_drops},
    {"rx_unknown_qp", &PortCounters::rx_unknown_qp},
    {"stale_acks", &PortCounters::stale_acks},
    {"unsent_psn_acks", &PortCounters::unsent_psn_acks},
    {"duplicate_psns", &PortCounters::duplicate_psns},
    {"out_of_sequence_psns", &PortCounters::out_of_sequence_psns},
    {"link_toggles", &PortCounters::link_toggles},
    {"context_hits", &PortCounters::context_hits},
    {"context_misses", &PortCounters::context_misses},
    {"tlb_hits", &PortCounters::tlb_hits},
    {"tlb_misses", &PortCounters::tlb_misses},
});

void add_mac(Json& port, const std::string& direction, const MacCounters& mac) {
  port[direction + "_frames"] = mac.frames;
  port[direction + "_bytes"] = mac.octets;
  port[direction + "_pause_frames"] = mac.pause_frames;
}

// Those that did anything.
Json ports(const Cluster& cluster) {
  Json list = Json::array();
  for (const Site& site : cluster.sites()) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      const PortCounters& counters = cluster.counters({site.card, port});
      bool used = counters.rx.frames != 0 || counters.tx.frames != 0;
      for (const Counter& counter : kCounters) used |= counters.*counter.member != 0;
      if (!used) continue;
      Json& entry = list.emplace_back();
      entry["card"] = site.card;
      entry["port"] = port;
      entry["external"] = site.external(port);
      add_mac(entry, "tx", counters.tx);
      add_mac(entry, "rx", counters.rx);
      for (const Counter& counter : kCounters) entry[counter.name] = counters.*counter.member;
    }
  }
  return list;
}

// A line of the summary, if any packet found its receive queue empty.
std::string missing_receive_buffers(const Cluster& cluster) {
  const std::uint64_t total = cluster.total(&PortCounters::receiver_not_ready);
  if (total == 0) return "";
  const auto count = [&](PortId id) { return cluster.counters(id).receiver_not_ready; };
  PortId worst{};
  for (const Site& site : cluster.sites()) {
    for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
      if (count({site.card, port}) > count(worst)) worst = {site.card, port};
    }
  }
  return fmt::format(
      "hblsim: {} packet{} found no receive buffer (RNR), {} at {}: a reliable sender stalls for "
      "min_rnr_timer, and a datagram is lost; --log=event names the QPs\n",
      total, total == 1 ? "" : "s", count(worst), to_string(worst));
}

std::string_view caveat(const FinishedRun& run) {
  return run.settings.host.cpu_scale != 0 && !run.launch.programs.empty() ? kCaveatWithCpuTime
                                                                          : kCaveat;
}

Json parameters(const Settings& settings) {
  Json all = Json::object();
  for (const Param& param : settings.table.params()) {
    all[param.key] = {{"value", Json::parse(param.text())}, {"basis", settings.basis(param)}};
  }
  return all;
}

}  // namespace

std::string json_report(const FinishedRun& run) {
  Json report;
  report["schema"] = 1;
  report["hblsim_version"] = kVersion;
  report["caveat"] = caveat(run);
  report["chip"] = run.settings.chip().name;
  report["cards"] = run.cluster.sites().size();
  report["seed"] = run.seed;
  report["programs"] = Json::array();
  for (const host::Program& program : run.launch.programs) {
    report["programs"].push_back({{"argv", program.argv}, {"copies", program.copies}});
  }
  if (run.options.fabric) report["fabric"] = *run.options.fabric;
  if (run.options.workload) {
    report["workload_path"] = *run.options.workload;
    report["algorithm"] = run.options.algorithm;
    report["cc"] = run.options.cc;
  }

  report["exit_status"] = run.result.status;
  report["warnings"] = run.warnings;
  report["reproducible"] = run.result.reproducible;
  report["irreproducible_because"] = run.result.reasons;
  report["trace_hash"] = run.observers.trace_hash.text();

  report["sim_time_ns"] = to_ns(now()) + 1e9 * static_cast<double>(run.result.skipped.count());
  report["active_start_ns"] = to_ns(run.observers.active_time.start());
  report["active_time_ns"] = to_ns(run.observers.active_time.length());
  report["goodput_gbps"] = run.observers.active_time.goodput_gbps();
  report["delivered_bytes"] = run.observers.active_time.delivered_bytes();
  for (const Counter& counter : kCounters) report[counter.name] = run.cluster.total(counter.member);
  if (run.observers.analysis) run.observers.analysis->add_to(report);
  for (const auto& [name, value] : run.figures.fields) report[name] = value;

  report["ioctls"] = run.calls.ioctls;
  report["mmaps"] = run.calls.mmaps;
  report["wall_time_s"] = run.wall_time_s;
  report["systemc_events"] = EventLoop::current().fired();
  report["turns"] = run.result.turns;
  report["traps"] = run.result.traps;

  report["ports"] = ports(run.cluster);
  add_fabric(report, run.cluster.network(), run.observers.active_time.length());
  report["faults"] = Json::array();
  for (const FaultCount& fault : run.cluster.fault_counts()) {
    report["faults"].push_back({{"spec", fault.spec}, {"strikes", fault.strikes}});
  }
  for (const kernel::CallFault& fault : run.calls.faults) {
    report["faults"].push_back({{"spec", fault.spec}, {"strikes", fault.injections}});
  }
  if (run.figures.add_details) run.figures.add_details(report);
  report["parameters"] = parameters(run.settings);
  // A program's arguments need not be UTF-8.
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string summary(const FinishedRun& run) {
  if (!run.observers.active_time.began()) return run.figures.summary;
  const Time active = run.observers.active_time.length();
  std::string text =
      fmt::format("hblsim: {} data packets, {} resent, {} ({:.2f} s of wall time)\n",
                  run.cluster.total(&PortCounters::data_packets),
                  run.cluster.total(&PortCounters::retransmitted_packets),
                  active == Time{0} ? "no completion"
                                    : "in " + format_duration(active) + " of simulated activity",
                  run.wall_time_s);
  for (const FaultCount& fault : run.cluster.fault_counts()) {
    text += fmt::format("hblsim: fault {} was injected {} time{}\n", fault.spec, fault.strikes,
                        fault.strikes == 1 ? "" : "s");
  }
  text += run.figures.summary;
  text += missing_receive_buffers(run.cluster);
  text += fabric_summary(run.cluster.network(), active);
  if (run.observers.analysis) text += run.observers.analysis->summary();
  return text + fmt::format("hblsim: {}\n", caveat(run));
}

}  // namespace hblsim::cli
