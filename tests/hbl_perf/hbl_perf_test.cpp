#include <array>
#include <set>

#include "tests/hbl_perf/perf.h"

namespace hblsim::test {
namespace {

TEST(FirstWrite, DeliversItsMessage) {
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    const Simulation result = simulate_cleanly("--chip " + chip + " -- first_write");
    EXPECT_CONTAINS(result.out, "received \"Hello over RDMA\" with tag 0xcafe");
    EXPECT_EQ(result.total("data_packets"), 1);
  }
}

// The upper ends are the framing's ceiling; the lower ends are published results.
TEST(WriteBandwidth, LongWritesReachTheWiresRate) {
  const std::string options = "write-bw --size 1MiB --iters 100 --check";
  const Simulation gaudi2 = perf("-n 2", options);
  EXPECT_GE(gaudi2.figure("\nbandwidth"), 98.3);
  EXPECT_LE(gaudi2.figure("\nbandwidth"), 99.0);
  EXPECT_TRUE(gaudi2.out.ends_with(" Gb/s\n"));
  EXPECT_CONTAINS(gaudi2.out, "data check passed");
  // 128 packets each, and once more to fill the source, clear the destination and read it back.
  EXPECT_EQ(gaudi2.total("data_packets"), 128 * (100 + 3));

  const Simulation gaudi3 = perf("-n 2 --chip gaudi3", options);
  EXPECT_GE(gaudi3.figure("\nbandwidth"), 195.0);
  EXPECT_LE(gaudi3.figure("\nbandwidth"), 198.0);
}

// A middle packet of RoCE v2 has 58 bytes of headers and ICRC, and 24 of FCS, preamble and gap.
TEST(WriteBandwidth, NextTakesHostMemoryAndAnMtuOf4096) {
  const Simulation result = perf("-n 2 --chip next", "write-bw --size 1MiB --iters 100 --check");
  EXPECT_CONTAINS(result.out, "mtu 4096, host memory\ndata check passed");
  constexpr double kCeilingGbps = 200.0 * 4096 / (4096 + 58 + 24);
  EXPECT_LE(result.figure("\nbandwidth"), kCeilingGbps);
  EXPECT_GE(result.figure("\nbandwidth"), 0.99 * kCeilingGbps);
  EXPECT_EQ(result.total("data_packets"), 256 * 100);
}

TEST(WriteBandwidth, EachRankHasItsOwnKindOfMemory) {
  const std::string rank = "hbl_perf write-bw --iters 2 --check --ranks 2 --rank ";
  for (const auto& [from, to] : {std::pair{"host", "device"}, {"device", "host"}}) {
    const std::string first = "-- " + rank + "0 --memory " + from + " : ";
    const std::string second = rank + "1 --memory " + to;
    EXPECT_CONTAINS(simulate_cleanly(first + second).out,
                    std::string(from) + " and " + to + " memory\ndata check passed");
  }
}

TEST(WriteBandwidth, TwoQpsShareAPortEvenly) {
  const Simulation result = perf("-n 2", "write-bw --size 1MiB --iters 50 --qps 2");
  const double half = result.figure("\nbandwidth") / 2;
  EXPECT_GE(half, 98.3 / 2);
  EXPECT_NEAR(result.figure("slowest QP"), half, half * 0.01);
  EXPECT_NEAR(result.figure("fastest QP"), half, half * 0.01);
}

TEST(WriteBandwidth, ASmallRateIsNotRoundedToZero) {
  const Simulation result = perf("-n 2", "write-bw --size 1 --iters 1");
  const double gbps = result.figure("message rate") * 8e-3;
  ASSERT_LT(gbps, 0.005);
  EXPECT_NEAR(result.figure("\nbandwidth"), gbps, 0.05 * gbps);
}

TEST(WriteBandwidth, PortsAddUpUntilPcieIsFull) {
  const std::string options = "write-bw --size 1MiB --iters 20 --ports 4 --check --memory ";
  EXPECT_GE(perf("-n 2", options + "device").figure("\nbandwidth"), 4 * 98.3);
  EXPECT_LT(perf("-n 2", options + "host").figure("\nbandwidth"), 31.5 * 8);
}

TEST(WriteBandwidth, BatchAndIntervalSetTheDoorbellsAndCompletions) {
  for (const std::string chip : {"gaudi2", "next"}) {
    const Simulation result = perf(
        "-n 2 --chip " + chip,
        "write-bw --memory host --size 3000 --mtu 1024 --iters 100 --batch 8 --cq-interval 30");
    EXPECT_EQ(result.total("data_packets"), 300) << chip;
    // On next, each end also rings once for its receive queue.
    EXPECT_EQ(result.total("doorbells"), chip == "next" ? 15 : 13);
    EXPECT_EQ(result.total("cqes"), 4) << chip;
  }
}

// The card's own parameters are tested on the testbench.
TEST(HblPerf, EachTimeOutsideTheCardMovesAFigure) {
  const std::string ping = "write-lat --memory host --iters 20";
  const std::string external = ping + " --first-port 9";
  const std::string slow = "write-bw --memory host --size 1MiB --iters 1";
  const std::array<std::array<std::string, 3>, 13> levers{{
      {"link.internal_latency=1us", ping, "active_time_ns"},
      {"link.external_latency=1us", external, "active_time_ns"},
      {"switch.latency=1us", external, "active_time_ns"},
      {"host.store=1us", ping, "active_time_ns"},
      {"host.load=1us", ping, "active_time_ns"},
      {"host.clock_read=1us", ping, "active_time_ns"},
      {"host.wake_interval=50us", ping, "active_time_ns"},
      {"host.syscall=50us", ping, "sim_time_ns"},
      {"host.socket_send=50us", ping, "sim_time_ns"},
      {"driver.qp_drain=6s", ping, "sim_time_ns"},
      // These are the simulator's own, and should move only its cost.
      {"host.quantum=0", ping, "turns"},
      {"host.poll_deadline_min=100ns", slow, "turns"},
      {"host.poll_deadline_max=2us", slow, "turns"},
  }};
  for (const auto& [setting, work, figure] : levers) {
    EXPECT_GT(perf("-n 2 --set " + setting, work).total(figure), perf("-n 2", work).total(figure))
        << setting;
  }
}

TEST(HblPerf, AWakeIntervalHoldsForAPollersDeadlinesToo) {
  const auto run = [](const std::string& iterations) {
    return perf("-n 2 --set host.wake_interval=40us", "write-bw --size 1MiB --iters " + iterations);
  };
  const auto brief = run("2");
  const auto longer = run("42");
  const auto more = [&](const char* figure) { return longer.total(figure) - brief.total(figure); };
  // Posting takes a few hand-offs as well.
  EXPECT_LE(more("turns"), 1.25 * more("active_time_ns") / 40'000);
}

TEST(HblPerf, TakesUnitsAndNamesItsMistakes) {
  EXPECT_CONTAINS(perf("-n 2", "write-bw --size 3kB --mtu 1KiB --memory HOST --iters 1").out,
                  "size 3000, iters 1, ports 1, qps 1, mtu 1024, host memory");
  EXPECT_CONTAINS(run("hbl_perf alreduce").err, "did you mean 'allreduce'");
  EXPECT_CONTAINS(run("hbl_perf write-bw --szie 8").err, "did you mean '--size'");
  const Outcome full = run("hblsim run -n 2 -- hbl_perf write-bw --iters 1 > /dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_CONTAINS(full.err, "No space left");
}

TEST(HblPerf, ChecksItsDataInEveryShape) {
  const std::vector<std::pair<std::string, std::string>> shapes{
      {"-n 2", "--size 1 --iters 300 --depth 16 --batch 15 --cq-interval 15"},
      {"-n 2", "--size 8193 --iters 5 --qps 3 --ports 21"},
      {"-n 2 --chip gaudi3", "--size 100001 --iters 40 --depth 16 --qps 2 --memory host"},
      {"-n 2", "--size 5MiB --iters 2 --first-port 9 --ports 3"},
      {"-n 2 --fault link.drop=0.02", "--size 64KiB --iters 50 --qp-timeout 3"},
      {"--topology loopback", "--size 4KiB --iters 20 --qps 2"},
      {"-n 2 --chip next", "--size 1 --iters 300 --depth 16 --batch 15 --cq-interval 15"},
      {"-n 2 --chip next", "--size 8193 --iters 5 --qps 3 --ports 23 --first-port 2 --mtu 1024"},
      {"-n 2 --chip next --topology server", "--size 3MiB --iters 2 --memory huge"},
      {"-n 2 --chip next --fault link.drop=0.02", "--size 64KiB --iters 50 --qp-timeout 3"},
      {"--chip next --topology loopback", "--size 4KiB --iters 20 --qps 2"},
  };
  for (const auto& shape : shapes) {
    std::string options = shape.second + " --check";
    EXPECT_CONTAINS(perf(shape.first, "write-bw " + options).out, "data check passed");
    if (const auto batch = options.find("--batch 15"); batch != std::string::npos) {
      options.erase(batch, sizeof "--batch 15");
    }
    EXPECT_CONTAINS(perf(shape.first, "write-lat " + options).out, "data check passed");
  }
}

TEST(HblPerf, TheCheckNoticesADroppedWrite) {
  const Simulation result = simulate(
      "-n 2 --fault mmu.fault=1,card=1 -- hbl_perf write-bw --memory host --iters 1 --check");
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, "check failed: byte 0 of rank 1 is 0");
}

TEST(HblPerf, ReportsAQpThatFails) {
  const Simulation result =
      simulate("-n 2 --fault link.drop=1 -- hbl_perf write-bw --memory host --size 8 --iters 1");
  EXPECT_EQ(result.status, 1);
  EXPECT_CONTAINS(result.err, "on hbl_0 port 1, QP 1: syndrome 0x40");
  const Simulation next = simulate("-n 2 --chip next --fault link.drop=1 -- hbl_perf write-bw");
  EXPECT_EQ(next.status, 1);
  EXPECT_CONTAINS(next.err, "on hbl_0 port 1, QP 2: transport retry counter exceeded");
}

TEST(HblPerf, RefusesWhatNextCannotDo) {
  for (const std::string option : {"--memory device", "--mtu 8192"}) {
    const Simulation result = simulate("-n 2 --chip next -- hbl_perf allreduce " + option);
    EXPECT_EQ(result.status, 2);
    EXPECT_CONTAINS(result.err, option + ": hbl_0 has only standard verbs");
  }
}

TEST(HblPerf, NamesBadOptions) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"hbl_perf write-bw --size 0", "--size"},
      {"hbl_perf write-bw --mtu 512", "--mtu"},
      {"hbl_perf write-bw --batch 0", "--batch"},
      {"hbl_perf write-lat --cq-interval 256", "--cq-interval"},
      {"hbl_perf write-lat --ranks 3", "2 ranks"},
      {"hbl_perf allreduce --ranks 2 --size 4094", "multiple of 4"},
      {"hblsim run -n 2 -- hbl_perf write-bw --ports 22", "21 internal ports"},
      {"hbl_perf allgather --ranks 257", "allgather takes 2 to 256 ranks"},
      {"hbl_perf allreduce --ranks 2 --size 8..4", "a range must rise"},
      {"hbl_perf write-bw --size 8..64", "only a collective takes a range"},
      {"hbl_perf alltoall --ranks 2 --algorithm ring", "--algorithm"},
      {"hblsim run -- hbl_perf write-bw --ranks 2 --rank 0 : hbl_perf write-lat --ranks 2 --rank 1",
       "the ranks differ"},
  };
  for (const auto& bad : cases) {
    const Outcome outcome = run(bad.first);
    EXPECT_NE(outcome.status, 0) << bad.first;
    EXPECT_CONTAINS(outcome.err, bad.second);
  }
}

TEST(WriteLatency, GrowsByTheTimeThatTheBytesTakeOnTheWire) {
  const auto latency_us = [](const std::string& size) {
    return perf("-n 2", "write-lat --iters 20 --size " + size).figure("\nlatency");
  };
  constexpr double kPacketUs = (8192 + 98) * 8 / 100e3;
  EXPECT_NEAR(latency_us("1MiB") - latency_us("512KiB"), 64 * kPacketUs, 64 * kPacketUs * 0.01);
}

// With fewer than 100 round trips, 99% of them is all of them.
TEST(WriteLatency, ThePercentileCoversItsShare) {
  const Simulation result = perf("-n 2", "write-lat --iters 20");
  EXPECT_GT(result.figure("maximum"), result.figure("\nlatency"));
  EXPECT_EQ(result.figure("99th percentile"), result.figure("maximum"));
}

TEST(Determinism, TenRunsGiveOneTraceHashWithOrWithoutACpuHog) {
  const Scratch scratch;
  const Outcome outcome = run("cd " + scratch / "" + R"(
    for run in 0 1 2 3 4 5 6 7 8 9; do
      if [ $run = 5 ]; then
        for cpu in 1 2; do while :; do :; done & hogs="$hogs $!"; done
        trap "kill $hogs" EXIT
      fi
      hblsim run -n 2 --report $run -- hbl_perf write-lat --iters 100 --size 10000 --check >out$run || exit
    done)",
                              250);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::set<std::string> results;
  for (int run = 0; run < 10; ++run) {
    const std::string report = read_file(scratch / std::to_string(run));
    EXPECT_CONTAINS(report, "\"reproducible\": true");
    EXPECT_CONTAINS(report, "\"trace_hash\":");
    results.insert(after(report, "\"trace_hash\":") +
                   read_file(scratch / ("out" + std::to_string(run))));
  }
  EXPECT_EQ(results.size(), 1U) << testing::PrintToString(results);
}

TEST(Determinism, TwoCopiesOfOneCommandRunAtOnce) {
  const Outcome outcome = run(R"(
    copy() { hblsim run -n 2 -- hbl_perf write-bw --iters 500 --check; }
    copy & first=$!
    copy && wait $first)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(occurrences(outcome.out, "data check passed"), 2);
}

}  // namespace
}  // namespace hblsim::test
