// Simulated times, against closed forms.
#include <map>

#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

struct Workload {
  std::uint32_t size = 8;
  unsigned messages = 1;  // on each QP
  unsigned qps = 1;       // on each port
  unsigned ports = 1;
  std::uint32_t mtu_bytes = 8192;
  Memory from = Memory::kDevice;
  Memory to = Memory::kDevice;
  std::uint32_t pages = 1;  // that successive messages come from, in turn
  std::uint32_t cq_entries = 256;
  std::vector<std::string> faults = {};
  std::vector<std::string> settings = {};
};

// Runs a workload twice, and measures the second run, when the caches are as warm as they can be.
struct Transfer {
  Transfer(Chip chip, const Workload& load) : rig(chip, {load.settings, load.faults}) {
    for (unsigned port = 0; port < load.ports; ++port) {
      for (bench::Driver* driver : {&rig.a, &rig.b}) {
        driver->port(port, {.qps = load.qps + 1, .cq_entries = load.cq_entries});
      }
      for (unsigned n = 0; n < load.qps; ++n) {
        ends.push_back(
            rig.connect({.entries = 64, .mtu_bytes = load.mtu_bytes, .timeout = 6}, port));
      }
    }
    const Buffer source(rig.a, load.from, load.size + 4096 * (load.pages - 1));
    const Buffer target(rig.b, load.to, load.size, 2);
    for (int round = 0; round < 2; ++round) {
      start = now();
      before = rig.bench.cluster().counters({0, 0});
      for (const Connection& pair : ends) {
        for (unsigned i = 0; i < load.messages; ++i) {
          pair.a.post({.local = source.address + 4096 * (i % load.pages),
                       .remote = target.address,
                       .size = load.size,
                       .remote_cqe = true});
        }
        pair.a.flush();
      }
      simulate();
    }
    for (const Connection& pair : ends) {
      EXPECT_EQ(pair.b.responder_cqes.size(), 2 * load.messages);
      last_arrival = std::max(last_arrival, pair.b.responder_cqes.back().at);
    }
    bytes = 1.0 * load.size * load.messages * static_cast<double>(ends.size());
  }

  double ns() const { return to_ns(last_arrival - start); }
  double gbps() const { return 8 * bytes / ns(); }
  std::uint64_t sender(std::uint64_t Counters::*counter) {
    return rig.bench.cluster().counters({0, 0}).*counter - before.*counter;
  }

  Rig rig;
  std::vector<Connection> ends;
  Counters before;
  Time start;
  Time last_arrival{0};
  double bytes;
};

double measure(Chip chip, const Workload& load, const std::function<double(Transfer&)>& figure) {
  return in_child([&] {
    Transfer run(chip, load);
    return figure(run);
  });
}

HBLSIM_SUITE(Timing, chips_under_test());

TEST_P(Timing, goodput_reaches_the_ceiling_of_each_mtu) {
  for (const std::uint32_t mtu : {1024, 2048, 4096, 8192}) {
    // Every packet has 82 bytes of RoCE v2 framing, and a RETH.
    const double ceiling = (gaudi2() ? 100.0 : 200.0) * mtu / (mtu + 98);
    const double gbps =
        measure(GetParam(), {.size = 1 << 20, .messages = 32, .mtu_bytes = mtu}, &Transfer::gbps);
    EXPECT_LE(gbps, ceiling);
    EXPECT_GE(gbps, 0.997 * ceiling) << "MTU " << mtu;
  }
}

TEST_P(Timing, host_memory_is_bound_by_pcie_from_the_third_port_on) {
  const double wire = (gaudi2() ? 100.0 : 200.0) * 8192 / (8192 + 98);
  const double pcie = (gaudi2() ? 252.0 : 504.0) * 256 / (256 + 24);
  for (const unsigned ports : {1, 2, 3, 6}) {
    const double gbps = measure(GetParam(),
                                {.size = 1 << 20,
                                 .messages = 8,
                                 .ports = ports,
                                 .from = Memory::kHost,
                                 .to = Memory::kHost},
                                &Transfer::gbps);
    const double limit = ports < 3 ? ports * wire : pcie;
    EXPECT_LE(gbps, limit);
    EXPECT_GE(gbps, 0.96 * limit) << ports << " ports";
  }
}

TEST_P(Timing, two_qps_share_a_port_evenly) {
  Transfer run(GetParam(), {.size = 1 << 20, .messages = 16, .qps = 2});
  const double first = to_ns(run.ends[0].b.responder_cqes.back().at - run.start);
  const double second = to_ns(run.ends[1].b.responder_cqes.back().at - run.start);
  EXPECT_NEAR(first / second, 1, 0.01);
}

TEST_P(Timing, an_unloaded_latency_is_the_sum_of_its_parameters) {
  Transfer run(GetParam(), {.size = 8});
  const CardParams& p = run.rig.params;
  const auto pcie_ns = [&](double bytes) {
    return (bytes + p.pcie.overhead_bytes) * 8 / p.pcie.gbps;
  };
  // Four context accesses (doorbell, turn, packet, responder), three translations (WQE, source,
  // destination), and one cycle in the sender's datapath.
  const unsigned cycles = p.doorbell_fifo.cycles + 4 * p.qp_context.hit_cycles +
                          p.scheduler.cycles + 3 * p.mmu.hit_cycles + p.wqe_fetch.entry_cycles +
                          p.tx.packet_cycles + 1 + p.rx.packet_cycles + p.cq_writer.cycles;
  // PCIe is crossed by the doorbell, the WQE's request and data, and the CQE with its index.
  const double pcie =
      4 * to_ns(p.pcie.latency) + pcie_ns(0) + pcie_ns(32) + pcie_ns(16) + pcie_ns(4);
  const double hbm = 2 * (to_ns(p.hbm.latency) + 8 * 8 / p.hbm.gbps);
  const double wire = (8 + 98 + 8) * 8 / p.port_gbps + 2 * to_ns(p.mac.latency) +
                      to_ns(run.rig.fabric.internal_latency);
  EXPECT_NEAR(run.ns(), cycles * 1e3 / p.clock_mhz + pcie + hbm + wire, 0.05);
}

TEST_P(Timing, the_context_cache_has_its_knee_at_its_size) {
  const auto misses = [&](unsigned qps) {
    return measure(
        GetParam(), {.qps = qps, .settings = {"qp_context.cache_entries=32"}},
        [](Transfer& run) { return static_cast<double>(run.sender(&Counters::context_misses)); });
  };
  EXPECT_EQ(misses(32), 0);
  EXPECT_GT(misses(33), 0);
  EXPECT_GE(misses(64), 64);
}

TEST_P(Timing, the_tlb_has_its_knee_at_its_size_unless_pages_are_huge) {
  const auto misses = [&](std::uint32_t pages, Memory kind) {
    const Workload load{.messages = 64,
                        .from = kind,
                        .pages = pages,
                        .settings = {"mmu.tlb_entries=16", "mmu.tlb_ways=16"}};
    return measure(GetParam(), load, [](Transfer& run) {
      return static_cast<double>(run.sender(&Counters::tlb_misses));
    });
  };
  // The two rings take an entry each.
  EXPECT_EQ(misses(14, Memory::kHost), 0);
  EXPECT_GT(misses(15, Memory::kHost), 0);
  EXPECT_GE(misses(32, Memory::kHost), 64);
  EXPECT_EQ(misses(32, Memory::kHugeHost), 0);
}

// For one parameter: a workload, and a value that must make it take longer.
struct Lever {
  std::string worse;
  Workload load;
};

std::map<std::string, Lever> levers(bool gaudi2) {
  const Workload ping;
  const Workload stream{.size = 256 << 10, .messages = 2};
  const Workload host_stream{.size = 256 << 10, .from = Memory::kHost};
  const Workload small{.messages = 64};
  const Workload many{.messages = 2, .qps = 32};
  const Workload paged{.messages = 64, .from = Memory::kHost, .pages = 32};
  Workload conflicts = many;
  conflicts.qps = 36;
  conflicts.settings = {"qp_context.cache_entries=32", "qp_context.cache_ways=1"};
  Workload tlb_conflicts = paged;
  tlb_conflicts.pages = 33;
  tlb_conflicts.messages = 66;
  tlb_conflicts.settings = {"mmu.tlb_entries=32", "mmu.tlb_ways=1", "mmu.hit_cycles=40"};
  Workload walks = paged;
  walks.settings = {"mmu.tlb_entries=1"};
  const Workload from_host{
      .size = 64 << 10, .from = Memory::kHost, .settings = {"pcie.rate_gbps=50"}};
  // A receiver that is slower than the wire, so that its buffer fills.
  const Workload backed_up{
      .size = 256 << 10, .messages = 4, .to = Memory::kHost, .settings = {"pcie.rate_gbps=60"}};
  Workload late_resume = backed_up;
  // Gaudi3's headroom covers a shorter round trip.
  late_resume.settings.emplace_back(gaudi2 ? "mac.latency_ns=1000" : "mac.latency_ns=300");
  return {
      {"nic.clock_mhz", {"200", ping}},
      {"port.rate_gbps", {"25", stream}},
      {"nic.datapath_bytes", {"8", stream}},
      {"doorbell_fifo.entry_cycles", {"40", ping}},
      {"qp_context.cache_entries", {"4", many}},
      {"qp_context.cache_ways", {"32", conflicts}},
      {"qp_context.hit_cycles", {"40", ping}},
      {"scheduler.pick_cycles", {"40", ping}},
      {"scheduler.turns", {"1", many}},
      {"wqe_fetch.prefetch_entries", {"1", small}},
      {"wqe_fetch.entry_cycles", {"40", ping}},
      {"tx.packet_cycles", {"40", ping}},
      {"tx.slices", {"1", host_stream}},
      {"tx.buffer_bytes", {"8192", host_stream}},
      {"mac.latency_ns", {"200", ping}},
      {"rx.packet_cycles", {"40", ping}},
      {"rx.slices", {"1", small}},
      {"rx.xoff_cells", {gaudi2 ? "1374" : "2052", late_resume}},
      {"rx.xon_cells", {"1", late_resume}},
      {"rx.drop_cells", {gaudi2 ? "720" : "1650", late_resume}},
      {"rx.pause", {"false", backed_up}},
      {"cq_writer.entry_cycles", {"40", ping}},
      {"timer.tick_ns", {"1000000", {.faults = {"link.drop,nth=2,frames=requests"}}}},
      {"mmu.tlb_entries", {"4", paged}},
      {"mmu.tlb_ways", {"32", tlb_conflicts}},
      {"mmu.line_cache_entries", {"1", walks}},
      {"mmu.hit_cycles", {"40", ping}},
      {"pcie.rate_gbps", {"25", from_host}},
      {"pcie.latency_ns", {"500", ping}},
      {"pcie.max_payload_bytes", {"64", from_host}},
      {"pcie.overhead_bytes", {"64", from_host}},
      {"hbm.rate_gbps", {"50", stream}},
      {"hbm.latency_ns", {"400", ping}},
  };
}

TEST_P(Timing, every_parameter_moves_a_figure) {
  const std::map<std::string, Lever> all = levers(gaudi2());
  for (const auto& [key, lever] : all) {
    Workload worse = lever.load;
    worse.settings.push_back(key + "=" + lever.worse);
    EXPECT_GT(measure(GetParam(), worse, &Transfer::ns),
              measure(GetParam(), lever.load, &Transfer::ns) + 1)
        << key;
  }

  // These move something other than a transfer's time.
  const auto moves = [&](const std::string& low, const std::string& high,
                         const std::function<double(Rig&)>& figure) {
    const auto with = [&](const std::string& setting) {
      return in_child([&] {
        Rig rig(GetParam(), {.settings = {setting, "rx.pause=false"}});
        return figure(rig);
      });
    };
    return with(high) - with(low);
  };
  const auto event_ns = [](Rig& rig) {
    rig.a.port(0).doorbell(1, 0);
    simulate();
    return to_ns(rig.a.port(0).events.at(0).at);
  };
  // Small frames that a port keeps while its CQ is full.
  const auto kept = [](Rig& rig) {
    rig.a.port(0, {.max_entries = 4096});
    rig.b.port(0, {.max_entries = 4096, .cq_entries = 4}).set_consuming(false);
    Qp& qp = rig.connect({.entries = 4096, .timeout = 0}).a;
    const Buffer source(rig.a, Memory::kDevice, 8);
    const Buffer target(rig.b, Memory::kDevice, 8);
    for (int i = 0; i < 3000; ++i)
      qp.post({.local = source.address, .remote = target.address, .size = 8, .remote_cqe = true});
    qp.flush();
    simulate();
    return 3000.0 - static_cast<double>(rig.total(&Counters::rx_buffer_drops));
  };
  EXPECT_NEAR(moves("event_queue.interrupt_latency_ns=1000",
                    "event_queue.interrupt_latency_ns=3000", event_ns),
              2000, 1e-6);
  EXPECT_EQ(moves("cq_writer.backlog_entries=100", "cq_writer.backlog_entries=300", kept), 200);
  // On Gaudi3 the smallest frame takes a credit of four cells.
  EXPECT_EQ(moves("rx.small_drop_cells=2100", "rx.small_drop_cells=2500", kept),
            gaudi2() ? 400 : 100);

  CardParams params(kGaudi2);
  ParamTable table;
  params.declare(table);
  // Those three; nic.legacy_checks and sync_manager.latency_ns, which the tests of errors and of
  // monitors cover.
  EXPECT_EQ(table.params().size(), all.size() + 5) << "a parameter has no test";
}

}  // namespace
}  // namespace hblsim::test
