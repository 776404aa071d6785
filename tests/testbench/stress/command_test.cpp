// hblsim stress and hblsim run --traffic, as a user runs them.
#include "testbench/stress/coverage.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Stress = Shell;
using LongStress = Shell;
using TrafficRun = Shell;

const std::string kSource = HBLSIM_SOURCE_DIR;
const std::string kCountCases =
    "xmllint --xpath 'concat(count(//testcase), \" \", count(//failure))' ";

TEST_F(Stress, AQuickSubsetPassesOnBothChips) {
  ok("hblsim stress --seeds 1-60");
  EXPECT_EQ(ok(kCountCases + "stress/junit.xml"), "60 0\n");
  EXPECT_EQ(ok("grep -c stress.gaudi3 stress/junit.xml"), "30\n");
  // A reference that knew nothing would pass too.
  const auto bytes = [&](const std::string& point) {
    return std::stod(
        ok("awk -F, '$2 == \"" + point + "\" { n += $3 } END { print n }' stress/coverage.csv"));
  };
  EXPECT_GT(bytes("memory.checked_bytes"), 20 * bytes("memory.unknown_bytes"));
}

TEST_F(Stress, AQuickSubsetPassesWithTheRtl) {
  ok("hblsim stress --seeds 1-40 --rtl all");
  EXPECT_EQ(ok("grep -c stress.gaudi2 stress/junit.xml"), "40\n");
}

TEST_F(LongStress, AThousandSeedsPassAndHitEveryPoint) {
  for (const char* options : {"--chip gaudi2", "--chip gaudi3", "--rtl all"}) {
    ok(std::string("hblsim stress --seeds 1-1000 --full-coverage ") + options, 1100);
    EXPECT_EQ(ok(kCountCases + "stress/junit.xml"), "1000 0\n");
  }
}

TEST_F(Stress, TheDirectedCasesPass) {
  for (const char* chip : {"gaudi2", "gaudi3"}) {
    ok("hblsim stress '" + kSource + "'/tests/testbench/stress/cases/*.traffic --chip " + chip);
    EXPECT_EQ(ok(kCountCases + "stress/junit.xml"),
              ok("echo $(ls '" + kSource + "'/tests/testbench/stress/cases | wc -l) 0"));
  }
  const Outcome alone =
      sh("hblsim stress --pcap p.pcap '" + kSource + "/examples/traffic/directed.traffic'");
  EXPECT_EQ(alone.status, 0);
  EXPECT_CONTAINS(alone.err, "syndrome 0x90");
  EXPECT_CONTAINS(alone.err, "63000 were checked, and 0 cannot be known");
}

// The reference knows nothing of injected MMU faults, so to it they are bugs.
TEST_F(Stress, AFailureShrinksToAFileThatFailsAlone) {
  const Outcome found = sh("hblsim stress --seeds 5 --fault mmu.fault=100%");
  EXPECT_EQ(found.status, 125);
  EXPECT_CONTAINS(found.err, "to run it alone: hblsim stress stress/seed-5.shrunk.traffic");
  EXPECT_EQ(ok(kCountCases + "stress/junit.xml"), "1 1\n");
  EXPECT_GT(std::stoi(ok("wc -l < stress/seed-5.traffic")), 20);
  EXPECT_LE(std::stoi(ok("wc -l < stress/seed-5.shrunk.traffic")), 8);
  EXPECT_EQ(sh("hblsim stress stress/seed-5.shrunk.traffic").status, 125);
  ok("grep -v mmu.fault stress/seed-5.shrunk.traffic > mended && hblsim stress mended");
}

TEST_F(Stress, ShardsUnderGnuParallelMergeIntoTheSameResult) {
  ok("hblsim stress --seeds 1-9 --out whole");
  ok("HOME=$PWD parallel -q hblsim stress --seeds 1-9 -j 1 --shard {}/3 --out part{} ::: 1 2 3");
  EXPECT_CONTAINS(sh("hblsim stress --merge part1 part2").err, "3 of 9 cases are missing");
  ok("hblsim stress --out merged --merge part1 part2 part3");
  ok("cmp whole/junit.xml merged/junit.xml && cmp whole/coverage.csv merged/coverage.csv");

  ok("hblsim stress --seeds 2-10 --shard 0/9 --out other");
  EXPECT_CONTAINS(sh("hblsim stress --merge part1 other").err, "it is of another campaign");
}

TEST_F(Stress, RefusesWhatItCannotDo) {
  scratch.write("guess", "hblsim-traffic 1\nqp a\ndoorbell a pi=3\n");
  const std::pair<const char*, const char*> cases[] = {
      {"--seeds 9-1", "--seeds: "},
      {"--report r.json", "--report needs one case that runs alone"},
      {"--rtl all --chip gaudi3", "the RTL covers only gaudi2"},
      {"--seeds 1 --full-coverage", "not hit: gaudi2 "},
      {"--merge nowhere", "nowhere holds no part"},
      {"absent", "absent"},
      {"guess", "guess:3: this doorbell would run entries that nobody has written"},
  };
  for (const auto& [options, cause] : cases) {
    expect_refusal(std::string("hblsim stress ") + options, cause);
  }
}

TEST_F(Stress, TheManualHasTheWholeTestPlan) {
  const std::string manual = read_file(kSource + "/docs/reference/testbench.md");
  for (const Chip chip : {Chip::kGaudi2, Chip::kGaudi3}) {
    for (const stress::PlanPoint& point : stress::test_plan(chip)) {
      const std::string tail = point.name.substr(point.name.find('.') + 1);
      EXPECT_NE(manual.find('`' + tail + '`'), std::string::npos) << point.name;
    }
  }
}

TEST_F(TrafficRun, GivesTheCountsAndTimesThatItAsksFor) {
  scratch.write("t",
                "hblsim-traffic 1\nqp a count=3 mtu=4KiB\nwrite a size=10KiB count=40 every=30us "
                "batch=4 cqe-every=8\n");
  ok("hblsim run --traffic t --report r.json");
  EXPECT_EQ(
      ok("jq -c '[.data_packets, .doorbells, .wqes, .cqes, .payload_bytes, .programs]' r.json"),
      "[360,30,120,15,1228800,[]]\n");
  // From the first QP's fourth arrival to the last one's fortieth, and one batch's time more.
  EXPECT_NEAR(std::stod(ok("jq .active_time_ns r.json")), (36 * 30 + 20 + 7) * 1000, 5000);
}

TEST_F(TrafficRun, AWaitDoesNotOutlastTheWork) {
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a\nwait\nwrite a.peer\n");
  ok("hblsim run --traffic t --report r.json");
  EXPECT_EQ(ok("jq '.wqes == 2 and .active_time_ns < 50000' r.json"), "true\n");
}

TEST_F(TrafficRun, CanBeSwept) {
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a count=3\n");
  ok("hblsim sweep --vary pcie.latency=200,400 --traffic t");
  EXPECT_EQ(ok("jq .data_packets sweep/points/*.json"), "3\n3\n");
}

TEST_F(TrafficRun, SaysWhenWorkIsLeftUndone) {
  const std::string example =
      "hblsim run --traffic '" + kSource + "/examples/traffic/stream.traffic'";
  ok(example + " --timeout 10ms");
  EXPECT_EQ(sh(example + " --timeout 10us").status, 124);
  EXPECT_CONTAINS(sh(example + " --topology loopback").err,
                  "uses card 1, but the topology has cards 0 to 0");
  const Outcome cut = sh(example + " --fault link.down,after=0");
  EXPECT_EQ(cut.status, 1);
  EXPECT_CONTAINS(cut.err, "entries that never completed: 820");
}

}  // namespace
}  // namespace hblsim::test
