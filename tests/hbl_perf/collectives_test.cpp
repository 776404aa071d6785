#include <array>
#include <fstream>

#include "tests/hbl_perf/perf.h"

namespace hblsim::test {
namespace {

const std::vector<std::string> kCollectives{"allreduce", "allgather", "reducescatter",
                                            "alltoall",  "broadcast", "sendrecv"};

using Shapes = std::vector<std::array<std::string, 2>>;

void expect_each_right(const Shapes& shapes) {
  for (const auto& [cards, options] : shapes) {
    for (const std::string& test : kCollectives) {
      const Simulation result = perf(cards, test + options + " --iters 2");
      EXPECT_CONTAINS(result.out, "data check passed");
      EXPECT_EQ(result.total("retransmitted_packets"), 0) << cards << ' ' << test;
    }
  }
}

// Two servers of two cards.
std::string small_servers(const Scratch& scratch) {
  return "-n 4 --topology " +
         scratch.write("t.toml", "cards = 4\ncables = ['0:0-1 = 1:0-1', '2:0-1 = 3:0-1']\n");
}

TEST(Collectives, EachChecksItsDataOnEachChip) {
  const Scratch scratch;
  expect_each_right(
      {{small_servers(scratch), " --size 100004"},
       {small_servers(scratch) + " --chip gaudi3", " --size 30002 --type bf16 --qp-timeout 6"},
       {"--topology server -n 3 --chip next", " --size 30002 --type bf16 --serial"}});
}

TEST(LongCollectives, EachChecksItsDataOnUnequalServers) {
  expect_each_right({{"--servers 2 -n 10", " --size 100004"},
                     {"--servers 2 -n 9 --chip gaudi3", " --size 30002 --type bf16"},
                     {"--servers 2 -n 12 --chip next", " --size 30002 --type bf16 --serial"}});
}

TEST(Collectives, TheCheckNoticesADroppedWrite) {
  for (const std::string& test : kCollectives) {
    const Simulation result = simulate("-n 2 --fault mmu.fault,nth=400,card=1 -- hbl_perf " + test +
                                       " --memory host --size 4MiB --iters 1");
    EXPECT_EQ(result.status, 1) << test;
    EXPECT_CONTAINS(result.err, "check failed: byte");
  }
}

// A ring leaves each card by one bundle of three ports, whose payload rate is 37.06 GB/s.
TEST(Collectives, ARingIsAsFastAsOneBundle) {
  for (const std::string test : {"allreduce", "broadcast"}) {
    const double rate = perf("--topology server -n 4", test + " --size 4MiB --algorithm ring")
                            .figure("network bandwidth");
    EXPECT_LE(rate, 37.06) << test;
    EXPECT_GE(rate, 37.06 * (test == "broadcast" ? 0.9 : 0.97)) << test;
  }
  EXPECT_CONTAINS(
      perf(small_servers(Scratch()), "allreduce --size 9000 --algorithm ring --type bf16").out,
      "mtu 8192, bf16, ring\ndata check passed");
}

TEST(Collectives, ARangeOfSizesPrintsATableAndEndsWithTheHeadline) {
  const Simulation result = perf("-n 2", "allgather --size 4..1MiB:x64");
  for (const std::string row : {" 4            1   fp32", " 256           64   fp32",
                                " 16384         4096   fp32", " 1048576       262144   fp32"}) {
    EXPECT_EQ(occurrences(result.out, row), 1) << result.out;
  }
  const std::string headline = after(result.out, "network bandwidth ");
  EXPECT_TRUE(result.out.ends_with(headline + "\n"));
  EXPECT_TRUE(after(result.out, "262144   fp32").ends_with(headline.substr(0, headline.find(' '))));
}

// Its two phases are a write each, and each rank also rings seven doorbells and waits for ACKs.
TEST(Collectives, ASmallAllReduceTakesAboutTwoWrites) {
  const double write_us = perf("-n 2", "write-lat --iters 20").figure("\nlatency");
  const std::string test = "allreduce --size 32 --iters 20";
  const double serial_us = perf("--topology server -n 8", test + " --serial").figure("\ntime");
  EXPECT_GT(serial_us, 2 * write_us);
  EXPECT_LT(serial_us, 4 * write_us);
  EXPECT_LT(perf("--topology server -n 8", test).figure("\ntime"), write_us);
}

TEST(Collectives, CongestionControlNeedsAnExternalPort) {
  EXPECT_CONTAINS(perf(small_servers(Scratch()), "alltoall --size 1MiB --cc dcqcn").out,
                  "data check passed");
  const Simulation inside = simulate("-n 2 -- hbl_perf alltoall --cc dcqcn");
  EXPECT_EQ(inside.status, 2);
  EXPECT_CONTAINS(inside.err, "--cc needs external ports");
}

TEST(AllReduce, IsRightOnAnyNumberOfRanksAndSizes) {
  EXPECT_CONTAINS(perf("-n 2", "allreduce --size 100004 --iters 40").out, "ranks 2, ports 21");
  EXPECT_CONTAINS(perf("--topology server -n 3 --chip gaudi3", "allreduce --size 1MiB").out,
                  "ranks 3, ports 6");
  EXPECT_CONTAINS(perf("--topology server -n 8 --fault link.drop=0.02",
                       "allreduce --size 1MiB --iters 2 --qp-timeout 4")
                      .out,
                  "data check passed");
}

TEST(AllReduce, AddsOnTheHostInHostMemory) {
  const std::vector<std::array<std::string, 3>> cases{
      {"--chip next -n 2", "--size 100004 --iters 34", "ranks 2, ports 24, mtu 4096, host"},
      {"--chip next --topology server -n 8", "--size 1MiB", "ranks 8, ports 21, mtu 4096, host"},
      {"--chip next --topology server -n 3 --fault link.drop=2%",
       "--size 1MiB --qp-timeout 4 --memory huge", "ranks 3, ports 24, mtu 4096, huge"},
      {"--chip next --servers 4 -n 26", "--size 4004 --iters 1",
       "ranks 26, ports 24, mtu 4096, host"},
      {"--topology server -n 3", "--size 100004 --memory host", "ranks 3, ports 6, mtu 8192, host"},
  };
  for (const auto& [cards, options, heading] : cases) {
    EXPECT_CONTAINS(perf(cards, "allreduce " + options).out,
                    heading + " memory\ndata check passed");
  }
}

// Any two cards of a server share three cables. Outside the two iterations, the run fills and
// checks each buffer over one of them, and takes well under 1 ms to find them.
TEST(AllReduce, NeitherResendsToNorWaitsForCardsWithoutARank) {
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    for (const int ranks : {2, 4, 7, 8}) {
      const Simulation result =
          perf("--topology server --chip " + chip + " -n " + std::to_string(ranks),
               "allreduce --size 4KiB --iters 1 --qp-timeout " +
                   std::string(ranks % 4 == 0 ? "13" : "2"));
      EXPECT_EQ(occurrences(result.err, "cannot reach"), 0) << result.err;
      EXPECT_EQ(result.figure(", ports"), 3 * (ranks - 1));
      EXPECT_EQ(result.total("retransmitted_packets"), 0) << chip << ", " << ranks;
      EXPECT_LT(result.total("active_time_ns"), 1e6) << chip << ", " << ranks;
    }
  }
}

TEST(AllReduce, FindsEveryCableOfPartOfALossyServer) {
  for (const std::string seed : {"1", "2", "3"}) {
    EXPECT_CONTAINS(perf("--topology server -n 4 --fault link.drop=10% --seed " + seed,
                         "allreduce --size 4KiB --iters 1 --qp-timeout 4")
                        .out,
                    "ranks 4, ports 9");
  }
}

TEST(AllReduce, LeavesPortsWithoutACableAlone) {
  const Scratch scratch;
  std::ofstream(scratch / "two.toml") << "version = 1\ncards = 2\ncables = ['0:0-1 = 1:4-5']\n";
  const Simulation result =
      perf("-n 2 --topology " + scratch / "two.toml", "allreduce --size 4KiB");
  EXPECT_EQ(result.figure(", ports"), 2);
  EXPECT_EQ(result.total("retransmitted_packets"), 0);
  EXPECT_LT(result.total("active_time_ns"), 1e6);
}

TEST(AllReduce, TwoJobsShareAServer) {
  std::string ranks;
  for (int card = 0; card < 4; ++card) {
    ranks += (card == 0 ? "-- " : " : ") +
             std::string("hbl_perf allreduce --size 64KiB --ranks 2") + " --card " +
             std::to_string(card) + " --rank " + std::to_string(card % 2) + " --tcp-port " +
             std::to_string(18600 + card / 2);
  }
  const Simulation result = simulate_cleanly("--topology server " + ranks);
  EXPECT_EQ(occurrences(result.out, "ranks 2, ports 3, mtu 8192\ndata check passed"), 2);
}

// The published figures are hccl_demo's, on eight cards.
TEST(AllReduce, MatchesThePublishedGaudi2Figure) {
  const Simulation result = perf("--topology server -n 8", "allreduce --size 32MiB --iters 2");
  EXPECT_NEAR(result.figure("network bandwidth"), 258.2, 258.2 * 0.02);
  EXPECT_NEAR(result.figure("algorithm bandwidth"), 147.5, 147.5 * 0.02);
  EXPECT_EQ(result.total("retransmitted_packets"), 0);
}

TEST(LongAllReduce, MatchesThePublishedGaudi3Figure) {
  const Simulation result = simulate_cleanly(
      "--chip gaudi3 --topology server -n 8 -- hbl_perf allreduce --size 256MiB --iters 1", 3000);
  EXPECT_NEAR(result.figure("network bandwidth"), 513.0, 513.0 * 0.02);
}

TEST(LongAllGather, MatchesThePublishedGaudi3Figure) {
  const Simulation result = perf("--chip gaudi3 --topology server -n 8", "allgather --size 16MiB");
  EXPECT_NEAR(result.figure("network bandwidth"), 509.2, 509.2 * 0.015);
}

// Each card sends 2/8 of the data to each other card of its server, and the rest hides behind that.
TEST(LongAllReduce, TwoServersAreBoundByTheirInternalPorts) {
  constexpr double kWireUs = (8 << 20) / 37.06e3;
  const double us = perf("--servers 2 -n 16", "allreduce --size 32MiB").figure("\ntime");
  EXPECT_GE(us, kWireUs);
  EXPECT_LE(us, 1.05 * kWireUs);
}

TEST(LongAllReduce, SumsBf16ExactlyOn256Ranks) {
  const Simulation result = simulate_cleanly(
      "--servers 32 -n 256 -- hbl_perf allreduce --size 64KiB --type bf16 --iters 1", 3000);
  EXPECT_CONTAINS(result.out, "ranks 256, ports 24, mtu 8192, bf16\ndata check passed");
}

}  // namespace
}  // namespace hblsim::test
