// Whole programs on `next`: Debian's, unmodified, and the examples.
#include <fnmatch.h>
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <set>
#include <sstream>

#include "tests/examples/simulation.h"
#include "tests/provider/pyverbs.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

Simulation on_next(const std::string& arguments, int limit_s = 250) {
  return simulate_cleanly("--chip next " + arguments, limit_s);
}

// A server on the first card, and its client on the second.
std::string pair_of(const std::string& command) {
  return "-- " + command + " -d hbl_0 : " + command + " -d hbl_1 127.0.0.1";
}

struct Stock {
  std::string name;
  std::string command;
  double payload_bytes;  // of requests, by the command's sizes and counts
  std::string proof;     // in its output
};

const Stock kStock[] = {
    {"rc", "ibv_rc_pingpong -g 0 -c -n 100", 2 * 100 * 4096, "100 iters in"},
    {"rc_events", "ibv_rc_pingpong -g 0 -c -n 100 -e", 2 * 100 * 4096, "100 iters in"},
    {"rc_wr_api", "ibv_rc_pingpong -g 0 -c -n 100 -N", 2 * 100 * 4096, "100 iters in"},
    {"rc_timestamps", "ibv_rc_pingpong -g 0 -n 100 -t", 2 * 100 * 4096, "Max receive completion"},
    {"uc", "ibv_uc_pingpong -g 0 -c -n 100", 2 * 100 * 4096, "100 iters in"},
    {"ud", "ibv_ud_pingpong -g 0 -c -n 100 -s 1000", 2 * 100 * 1000, "100 iters in"},
    {"srq", "ibv_srq_pingpong -g 0 -c -n 100 -q 4", 2 * 100 * 4096, "100 iters in"},
    {"send_bw", "ib_send_bw -s 8192 -n 200", 200 * 8192, " 8192       200 "},
    {"send_lat", "ib_send_lat -s 64 -n 50", 2 * 50 * 64, " 64      50 "},
    {"send_bw_ud", "ib_send_bw -c UD -s 1024 -n 200", 200 * 1024, " 1024       200 "},
    {"send_bw_uc", "ib_send_bw -c UC -s 8192 -n 200", 200 * 8192, " 8192       200 "},
    {"send_lat_uc", "ib_send_lat -c UC -s 64 -n 50", 2 * 50 * 64, " 64      50 "},
    {"write_bw_uc", "ib_write_bw -c UC -s 8192 -n 200", 200 * 8192, " 8192       200 "},
    {"write_lat_uc", "ib_write_lat -c UC -s 64 -n 50", 2 * 50 * 64, " 64      50 "},
    {"send_bw_xrc", "ib_send_bw -c XRC -s 8192 -n 200", 200 * 8192, " 8192       200 "},
    {"write_bw", "ib_write_bw -s 8192 -n 200", 200 * 8192, " 8192       200 "},
    {"write_lat", "ib_write_lat -s 64 -n 50", 2 * 50 * 64, " 64      50 "},
    {"read_bw", "ib_read_bw -s 8192 -n 200", 0, " 8192       200 "},
    {"read_lat", "ib_read_lat -s 64 -n 50", 0, " 64      50 "},
    {"atomic_bw", "ib_atomic_bw -n 200", 0, " 8          200 "},
    {"atomic_lat", "ib_atomic_lat -A CMP_AND_SWAP -n 50", 0, " 8       50 "},
};

class NextStock : public testing::TestWithParam<Stock> {};

TEST_P(NextStock, Runs) {
  const Simulation result = on_next(pair_of(GetParam().command));
  EXPECT_THAT(result.out, HasSubstr(GetParam().proof));
  EXPECT_THAT(result.out, testing::Not(HasSubstr("invalid data")));
  EXPECT_GE(result.total("payload_bytes"), GetParam().payload_bytes);
  EXPECT_GE(result.total("data_packets"), 50);
  EXPECT_EQ(result.total("qp_errors"), 0);
}
INSTANTIATE_TEST_SUITE_P(Debian, NextStock, testing::ValuesIn(kStock),
                         [](const auto& each) { return each.param.name; });

TEST(NextStockXrc, ServesTwoClients) {
  const std::string command = "ibv_xsrq_pingpong -g 0 -n 50 -s 1024";
  const std::string client = " : " + command + " -d hbl_1 127.0.0.1";
  const Simulation result = on_next("-- " + command + " -c 2 -d hbl_0" + client + client);
  EXPECT_EQ(occurrences(result.out, "success"), 3);
  EXPECT_EQ(result.total("payload_bytes"), 4 * 50 * 1024);
}

// The program seeds its first PSN with its process id.
TEST(NextStockPsn, ARandomFirstPsnChangesNothing) {
  std::set<std::string> psns, hashes;
  for (int run = 0; run < 4; ++run) {
    const Simulation result = on_next(pair_of("ibv_rc_pingpong -g 0 -n 5"));
    psns.insert(after(result.out, "PSN "));
    hashes.insert(after(result.report, "trace_hash"));
  }
  EXPECT_GT(psns.size(), 1);
  ASSERT_EQ(hashes.size(), 1);
  EXPECT_NE(*hashes.begin(), "");
}

TEST(NextStockLoss, PingpongChecksItsDataThroughALossyLink) {
  const Simulation result =
      on_next("--fault link.drop=0.01 " + pair_of("ibv_rc_pingpong -g 0 -c -n 100"));
  EXPECT_EQ(occurrences(result.out, "100 iters in"), 2);
  EXPECT_THAT(result.out, testing::Not(HasSubstr("invalid data")));
  EXPECT_GT(result.total("retransmitted_packets"), 0);
}

TEST(NextStockDevinfo, SaysThatTheChipIsImagined) {
  const Simulation result = on_next("-- ibv_devinfo -v -d hbl_1");
  EXPECT_THAT(after(result.out, "board_id:"), HasSubstr("imagined"));
  EXPECT_EQ(occurrences(result.out, ", RoCE v2\n"), 3 * 24);
  EXPECT_THAT(result.out, HasSubstr("::ffff:198.18.1.24, RoCE v2"));
}

// The BTH opcodes in a capture of the command, none of whose packets may be malformed.
std::set<int> opcodes_of(const std::string& command) {
  const Scratch scratch;
  const std::string capture = scratch / "run.pcap";
  on_next("--pcap " + capture + " " + pair_of(command));
  const Outcome decoded =
      run("tshark --disable-protocol rpcordma -T fields -e infiniband.bth.opcode "
          "-e _ws.malformed -e _ws.expert -r " +
          capture);
  EXPECT_EQ(decoded.status, 0) << decoded.err;
  std::set<int> opcodes;
  std::istringstream lines(decoded.out);
  for (std::string line; std::getline(lines, line);) {
    // The pingpongs ask for a hop limit of 1.
    const std::string note =
        command.starts_with("ibv_") ? "Expert Info .Note/Sequence.: .Time To Live. only 1" : "";
    EXPECT_THAT(line, testing::MatchesRegex("[0-9]+\t\t" + note)) << command;
    opcodes.insert(std::atoi(line.c_str()));
  }
  return opcodes;
}

TEST(NextCapture, DecodesAsStandardRoce) {
  using Set = std::set<int>;
  EXPECT_EQ(opcodes_of("ibv_rc_pingpong -g 0 -n 5 -s 3001"), Set({0x00, 0x01, 0x02, 0x11}));
  EXPECT_EQ(opcodes_of("ibv_uc_pingpong -g 0 -n 5 -s 3001"), Set({0x20, 0x21, 0x22}));
  EXPECT_EQ(opcodes_of("ibv_ud_pingpong -g 0 -n 5 -s 1001"), Set({0x64}));
  EXPECT_EQ(opcodes_of("ib_write_bw -m 1024 -s 3001 -n 5"), Set({0x06, 0x07, 0x08, 0x11}));
  EXPECT_EQ(opcodes_of("ib_read_bw -m 1024 -s 3001 -n 5"), Set({0x0C, 0x0D, 0x0E, 0x0F}));
  EXPECT_EQ(opcodes_of("ib_atomic_bw -n 5"), Set({0x12, 0x14}));
}

TEST(NextPyverbs, NoneFails) {
  // Release 56 crashes if it collects a CQ after it has closed that CQ's device.
  const PyverbsRun suite = run_pyverbs("--chip next", 250, "import gc; gc.disable()");
  ASSERT_EQ(suite.tests.size(), pyverbs_test_count()) << suite.out << suite.err;
  for (const auto& [name, test] : suite.tests) EXPECT_NE(test.result, "fail") << suite.out;

  const std::map<std::string, int> passes{
      {"*", pyverbs_release() == 44 ? 110 : 113},
      {"test_tag_matching.*", 4},
      {"test_atomic.*", 9},
      {"test_cq_events.*", 2},
      {"test_cqex.*traffic*", 3},
      {"test_qpex.*", 19},  // all but atomic_write
      {"test_mr.MWTest.*", 7},
      {"test_mr.MRTest.*", 5},
      {"test_rdmacm.*", 10},
      {"*.test_resize_cq", 1},
      {"*.test_query_gid_ex_bad_flow", 1},
  };
  for (const auto& [pattern, expected] : passes) {
    int count = 0;
    for (const auto& [name, test] : suite.tests) {
      if (test.result == "pass" && fnmatch(pattern.c_str(), name.c_str(), 0) == 0) ++count;
    }
    EXPECT_EQ(count, expected) << pattern;
  }
}

TEST(NextCapabilities, EachCanBeSwitchedOff) {
  const std::string program = " -- next_verbs_test --gtest_filter=Capabilities.*";
  EXPECT_EQ(occurrences(on_next(program).out, " is off"), 0);
  for (const std::string name :
       {"rdma_write", "rdma_read", "atomics", "xrc", "tag_matching", "uc", "memory_windows",
        "reregistration", "zero_length_regions", "zero_based_regions", "multicast", "resize"}) {
    const Simulation result = on_next(("--set next." + name + "=false").append(program));
    EXPECT_EQ(occurrences(result.out, " is off"), 1);
    EXPECT_THAT(result.out, HasSubstr(name + " is off"));
    EXPECT_THAT(after(result.err, "EOPNOTSUPP: "), HasSubstr("the " + name + " capability"));
  }
}

// The output of tests that must pass under these options too.
std::string verbs_tests(const std::string& options, const std::string& filter) {
  return on_next(options + " -- next_verbs_test --gtest_filter=" + filter).out;
}

TEST(NextCapabilities, WithoutTheTrafficClassTheIpHeaderHasItsDefaults) {
  EXPECT_EQ(after(verbs_tests("", "*.TheIpHeader*"), "hop limit "), "7");
  EXPECT_EQ(after(verbs_tests("--set next.traffic_class=false", "*.TheIpHeader*"), "hop limit "),
            "64");
}

TEST(NextCqs, AParameterMakesThemStrict) {
  const std::string filter = "*.ArmingACq*:*.FillingACq*";
  EXPECT_EQ(occurrences(verbs_tests("", filter), "forgiving\n"), 2);
  EXPECT_EQ(occurrences(verbs_tests("--set driver.strict_cqs=true", filter), "strict\n"), 2);
  EXPECT_THAT(on_next("--set driver.strict_cqs=true " + pair_of("ibv_rc_pingpong -g 0 -c -e")).out,
              HasSubstr("1000 iters in"));
}

TEST(NextPorts, ALinkThatIsDownMakesItsPortDown) {
  EXPECT_THAT(verbs_tests("--fault link.down,card=0,port=0,at=1s,for=1s", "Ports.*"),
              HasSubstr("went down\ncame up\n"));
}

// Each of 200 messages has four frames, which cross two cables.
TEST(NextUc, ALostFrameLosesItsMessageAlone) {
  const std::string out = verbs_tests("--fault link.drop=2%", "Uc.AMessageArrives*");
  const double share = std::pow(0.98, 8);
  EXPECT_NEAR(std::stoi(after(out, "arrived: ")), 200 * share,
              4 * std::sqrt(200 * share * (1 - share)));
  EXPECT_EQ(after(verbs_tests("", "Uc.AMessageArrives*"), "arrived: "), "200");
}

TEST(NextMulticast, CrossesEveryKindOfFabric) {
  for (const std::string fabric :
       {"--fabric leaf-spine", "--fabric fat-tree --set switch.spray=true"}) {
    EXPECT_THAT(
        verbs_tests("--servers 1 --set fabric.leaf_cards=2 --set fabric.pod_leaves=2 " + fabric,
                    "Multicast.*"),
        HasSubstr("PASSED  ] 2 tests"));
  }
}

TEST(NextCapture, WiresharkReadsMulticastAndInvalidation) {
  const Scratch scratch;
  const std::string capture = scratch / "run.pcap";
  verbs_tests("--pcap " + capture, "Multicast.AMembership*:Keys.NoPeerCan*");
  const std::string fields =
      run("tshark --disable-protocol rpcordma -T fields -e eth.dst -e ip.dst "
          "-e infiniband.bth.opcode -e infiniband.bth.destqp "
          "-e infiniband.ieth -r " +
          capture)
          .out;
  EXPECT_THAT(fields, HasSubstr("01:00:5e:00:00:02\t239.0.0.2\t100\t0xffffff\t\n"));
  EXPECT_THAT(fields, HasSubstr("\t23\t0x000002\t00000100"));
}

// The second send, to QP 3, has an rnr_retry of 2.
TEST(NextLog, AStallForWantOfAReceiveBufferIsNamed) {
  const std::string err =
      on_next("--log=event -- next_verbs_test --gtest_filter=*.ASendWaitsForABufferUnless*").err;
  EXPECT_EQ(occurrences(err, "hbl_1 port 1 QP 3: no receive buffer is posted; an RNR NAK"), 3);
  const std::string total = std::to_string(occurrences(err, "tells the sender to wait 10 us"));
  EXPECT_THAT(err, HasSubstr("hblsim: " + total + " packets found no receive buffer (RNR), " +
                             total + " at hbl_1 port 1"));
}

TEST(NextExamples, WriteFallsBackToRead) {
  EXPECT_EQ(on_next("-- write_or_read").out, "by write: Hello over RDMA\n");
  EXPECT_EQ(on_next("--set next.rdma_write=false -- write_or_read").out,
            "by read: Hello over RDMA\n");
  EXPECT_EQ(simulate("-- write_or_read").err, "write_or_read: this needs --chip next\n");
}

TEST(NextExamples, OnlyPerRegionKeysStopAStrayWrite) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    const std::string out = simulate_cleanly("--chip " + chip + " -- stray_write").out;
    const std::string fate = chip == "next" ? "stopped (remote access error)" : "landed (success)";
    EXPECT_EQ(after(out, "last word: "), "landed (success)");
    EXPECT_EQ(after(out, "past it: "), fate);
    EXPECT_EQ(after(out, "read-only region: "), fate);
  }
}

// With P processes on each of two cards, RC needs P * P contexts on a port, and XRC 2 * P.
TEST(NextStudies, XrcFitsInAContextCacheThatRcOverflows) {
  const auto misses = [](const std::string& transport, int rounds) {
    const Simulation result = on_next("--set qp_context.cache_entries=32 -n 16 -- qp_scaling " +
                                      transport + " " + std::to_string(rounds));
    EXPECT_EQ(result.figure("processes and "), transport == "rc" ? 8 * 8 : 2 * 8);
    EXPECT_EQ(result.total("data_packets"), 16 * 8 * rounds);
    return result.total("context_misses");
  };
  EXPECT_EQ(misses("xrc", 6), misses("xrc", 2));
  // A round uses all 64 contexts of each card, and only 32 can be left from the round before.
  EXPECT_GE(misses("rc", 6) - misses("rc", 2), 4 * 2 * (64 - 32) / 2);
}

TEST(NextStudies, KeysCostTimeOnlyOnceTheyOverflowTheirCache) {
  const auto with = [](const std::string& arguments) {
    return on_next("--set next.key_cache_entries=64 -- key_cost " + arguments);
  };
  const Simulation few = with("each 32"), many = with("each 256");
  EXPECT_EQ(few.total("key_misses"), 2 * 32);
  EXPECT_NEAR(few.figure("at a time: "), with("one 32").figure("at a time: "), 1);
  // Used in a cycle, none of them is ever still cached.
  EXPECT_GE(many.total("key_misses"), 2 * many.total("data_packets"));
  EXPECT_GT(many.figure("at a time: "), with("one 256").figure("at a time: ") + 100);
}

}  // namespace
}  // namespace hblsim::test
