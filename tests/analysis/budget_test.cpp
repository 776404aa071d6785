// The latency budget, against closed forms and against what the bench's driver sees.
#include <algorithm>
#include <random>

#include "analysis/histogram.h"
#include "analysis/wqe_tracker.h"
#include "tests/sim/rig.h"

namespace hblsim::test {
namespace {

namespace opcode = formats::opcode;
namespace wq_type = formats::wq_type;

struct Tracked : Rig, WqeSink {
  explicit Tracked(Chip chip, const RigOptions& options = {}) : Rig(chip, options) {
    tracker.add(*this);
  }

  void take(const WqeRecord& wqe) override {
    Time sum{0};
    for (const StageTime& stage : wqe.stages) {
      EXPECT_GE(std::min(stage.service, stage.waiting), 0ns);
      sum += stage.total();
    }
    EXPECT_EQ(sum, wqe.total());
    EXPECT_EQ(wqe.legs.at(wqe.leg_count - 1).end, wqe.end);
    records.push_back(wqe);
  }
  StageTime last(Stage stage) const { return records.back().stages[static_cast<int>(stage)]; }

  WqeTracker tracker{params, fabric, probes};
  std::vector<WqeRecord> records;
};

HBLSIM_SUITE(LatencyBudget, chips_under_test());

TEST_P(LatencyBudget, an_idle_card_with_warm_caches_has_no_waiting) {
  Tracked rig(GetParam());
  const unsigned external = gaudi2() ? 8 : 17;
  ASSERT_TRUE(rig.bench.cluster().sites()[0].external(external));
  for (const unsigned port : {0U, external}) {
    Qp& qp = rig.connect({}, port).a;
    for (const Memory kind : {Memory::kDevice, Memory::kHugeHost}) {
      const Buffer source(rig.a, kind, 8192);
      const Buffer target(rig.b, kind, 8192);
      for (const std::uint32_t size : {8, 8192}) {
        const WorkRequest write{.local = source.address, .remote = target.address, .size = size};
        run(qp, write);
        const Time rung = now();
        run(qp, write);
        EXPECT_EQ(rig.records.back().start, rung);
        EXPECT_EQ(rig.records.back().end, qp.requester_cqes.back().at);
        for (std::size_t i = 0; i < kStages; ++i) {
          // The FIFO's index and the WQE's request may meet on PCIe.
          EXPECT_LT(rig.records.back().stages[i].waiting, 1ns)
              << kStageNames[i] << ", " << size << " bytes, port " << port;
        }
      }
    }
  }
}

TEST_P(LatencyBudget, each_stage_is_the_sum_of_its_parameters) {
  Tracked rig(GetParam());
  Qp& qp = rig.connect().a;
  const Buffer source(rig.a, Memory::kDevice, 8);
  const Buffer target(rig.b, Memory::kDevice, 8);
  for (int i = 0; i < 2; ++i)
    run(qp, {.local = source.address, .remote = target.address, .size = 8});

  const CardParams& p = rig.params;
  const double cycle = 1e3 / p.clock_mhz;
  const double pcie = to_ns(p.pcie.latency);
  const auto tlp = [&](double bytes) { return (bytes + p.pcie.overhead_bytes) * 8 / p.pcie.gbps; };
  const double hbm = to_ns(p.hbm.latency) + 8 * 8 / p.hbm.gbps;
  const double flight = 2 * to_ns(p.mac.latency) + to_ns(rig.fabric.internal_latency);
  const double context = p.qp_context.hit_cycles * cycle;
  const double lookup = p.mmu.hit_cycles * cycle;
  const std::array<double, kStages> expected{
      pcie + p.doorbell_fifo.cycles * cycle,
      0,  // no patcher
      context,
      (p.scheduler.cycles + p.tx.packet_cycles) * cycle + 2 * context,
      lookup + 2 * pcie + tlp(0) + tlp(32) + p.wqe_fetch.entry_cycles * cycle,
      lookup,
      hbm + cycle,
      (8 + 98) * 8 / p.port_gbps + flight,
      p.rx.packet_cycles * cycle + context + lookup + hbm,
      (p.tx.packet_cycles + p.rx.packet_cycles) * cycle + 86 * 8 / p.port_gbps + flight + context,
      lookup + 3 * pcie + tlp(0) + 2 * tlp(16) + tlp(4) + context + p.cq_writer.cycles * cycle};
  for (std::size_t i = 0; i < kStages; ++i) {
    EXPECT_NEAR(to_ns(rig.records.back().stages[i].total()), expected[i], 0.05) << kStageNames[i];
  }
}

TEST_P(LatencyBudget, a_long_message_is_charged_to_what_holds_it_up) {
  Tracked rig(GetParam(), {.settings = {"pcie.rate_gbps=50"}});
  Qp& qp = rig.connect().a;
  constexpr std::uint32_t kBytes = 1 << 20;
  const Buffer target(rig.b, Memory::kDevice, kBytes);
  const Buffer source(rig.a, Memory::kHugeHost, kBytes);
  run(qp, {.local = source.address, .remote = target.address, .size = kBytes});

  const double wire_ns = 128 * (8192 + 98) * 8 / rig.params.port_gbps;
  const double pcie_ns = kBytes * (256 + 24) / 256.0 * 8 / 50;
  EXPECT_EQ(rig.records.back().packets, 128U);
  EXPECT_NEAR(to_ns(rig.last(Stage::kWire).service), wire_ns + 205, 1);
  EXPECT_EQ(rig.last(Stage::kWire).waiting, 0ns);
  EXPECT_NEAR(to_ns(rig.last(Stage::kPayloadRead).total()), pcie_ns - wire_ns, 2000);
}

TEST_P(LatencyBudget, a_lost_request_waits_on_the_wire_and_a_lost_ack_in_its_own_stage) {
  Tracked rig(GetParam(),
              {.faults = {"link.drop,nth=1,frames=requests", "link.drop,nth=2,frames=acks"}});
  Qp& qp = rig.connect({.timeout = 4}).a;
  const Buffer source(rig.a, Memory::kDevice, 8);
  const Buffer target(rig.b, Memory::kDevice, 8);
  for (const Stage stage : {Stage::kWire, Stage::kAck}) {
    run(qp, {.local = source.address, .remote = target.address, .size = 8});
    EXPECT_EQ(rig.records.back().resent_packets, 1U);
    EXPECT_NEAR(to_ns(rig.last(stage).waiting), 64'000, 3000);
  }
}

TEST_P(LatencyBudget, every_wqe_has_one_record_whatever_it_does_and_whatever_is_lost) {
  Tracked rig(GetParam(), {.faults = {"link.drop=0.03"}});
  Qp& writer = rig.connect({.entries = 8, .mtu_bytes = 1024, .timeout = 3}).a;
  Qp& reader = rig.connect({.entries = 4, .timeout = 3},
                           {.entries = 32, .wq_type = wq_type::kRead, .timeout = 3})
                   .a;
  const Buffer here(rig.a, Memory::kHost, 9000);
  const Buffer there(rig.b, Memory::kDevice, 9000);
  constexpr std::uint32_t kEach = 300;
  for (std::uint32_t i = 0; i < kEach; ++i) {
    writer.post({.opcode = i % 7 == 0 ? opcode::kNop : opcode::kWrite,
                 .local = here.address,
                 .remote = there.address,
                 .size = i % 7 == 0 ? 0 : 30 * i,
                 .cqe = i % 3 == 2});
    reader.post({.opcode = opcode::kReadRendezvous,
                 .local = there.address,
                 .remote = here.address,
                 .size = 9000});
  }
  writer.flush();
  reader.flush();
  simulate();

  // A read is a WQE at each end.
  ASSERT_EQ(rig.records.size(), 3 * kEach);
  EXPECT_EQ(rig.tracker.unfinished(), 0U);
  std::uint32_t i = 0;
  std::uint64_t resent = 0;
  for (const WqeRecord& wqe : rig.records) {
    resent += wqe.resent_packets;
    if (wqe.port.card != 0 || wqe.qpn != writer.qpn) continue;
    EXPECT_EQ(wqe.packets, (wqe.bytes + 1023) / 1024);
    EXPECT_EQ(wqe.responder.has_value(), wqe.operation == "write");
    if (!wqe.signalled) continue;
    EXPECT_EQ(wqe.end, writer.requester_cqes.at(i++).at);
  }
  EXPECT_EQ(i, kEach / 3);
  EXPECT_GT(resent, 0U);
  EXPECT_LE(resent, rig.total(&Counters::retransmitted_packets));
}

TEST(Histogram, percentiles_are_within_their_bound_of_the_sorted_values) {
  std::mt19937_64 random(1);
  std::vector<Time> times;
  Histogram histogram;
  for (int i = 0; i < 10'000; ++i) histogram.add(times.emplace_back(random() >> (20 + i % 44)));
  std::ranges::sort(times);
  for (const int percent : {1, 25, 50, 90, 99, 100}) {
    const Time exact = times[100 * percent - 1];
    EXPECT_GE(histogram.percentile(percent), exact);
    EXPECT_LE(histogram.percentile(percent), exact + exact / 256);
  }
}

}  // namespace
}  // namespace hblsim::test
