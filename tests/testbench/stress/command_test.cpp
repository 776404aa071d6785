// hblsim stress and hblsim run --traffic, as a user runs them.
#include <fmt/core.h>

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

TEST_F(Stress, AQuickSubsetPassesOnEachChip) {
  ok("hblsim stress --seeds 1-60");
  EXPECT_EQ(ok(kCountCases + "stress/junit.xml"), "60 0\n");
  EXPECT_EQ(ok("grep -c stress.gaudi3 stress/junit.xml"), "30\n");
  ok("hblsim stress --seeds 1-40 --chip next --out next");
  EXPECT_EQ(ok("grep -c stress.next next/junit.xml"), "40\n");
  // A reference that knew nothing would pass too.
  for (const std::string folder : {"stress", "next"}) {
    const auto bytes = [&](const char* point) {
      return std::stod(
          ok(fmt::format("awk -F, '$2 == \"{}\" {{ n += $3 }} END {{ print n }}' {}/coverage.csv",
                         point, folder)));
    };
    EXPECT_GT(bytes("memory.checked_bytes"), 20 * bytes("memory.unknown_bytes")) << folder;
  }
}

TEST_F(Stress, SeedsUseThePortsThatTheTopologyJoins) {
  ok("hblsim stress --seeds 1-8 --topology server");
  EXPECT_EQ(ok(kCountCases + "stress/junit.xml"), "8 0\n");
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a\n");
  expect_refusal(
      "hblsim stress t --topology server",
      "QP 'a' has card=0 port=0 peer-card=1 peer-port=0, and the topology does not join");
  EXPECT_CONTAINS(sh("hblsim run --traffic t --topology server --timeout 1us").err,
                  "warning: t: QP 'a' has card=0");
  expect_refusal("hblsim stress --topology loopback", "a topology that joins cards 0 and 1");
}

TEST_F(Stress, AQuickSubsetPassesWithTheRtl) {
  ok("hblsim stress --seeds 1-40 --rtl all");
  EXPECT_EQ(ok("grep -c stress.gaudi2 stress/junit.xml"), "20\n");
  EXPECT_EQ(ok("grep -c stress.gaudi3 stress/junit.xml"), "20\n");
}

TEST_F(LongStress, AThousandSeedsPassAndHitEveryPoint) {
  for (const char* options : {"--chip gaudi2", "--chip gaudi3", "--chip next", "--rtl all"}) {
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
  ok("grep -v mmu.fault stress/seed-5.shrunk.traffic > fixed && hblsim stress fixed");
}

TEST_F(Stress, TheCommandToRunItAloneFailsInTheSameWay) {
  scratch.write("it's mine.traffic", "hblsim-traffic 1\nqp a\nwrite a\n");
  scratch.write("my config.toml", "");
  for (const std::string shrink : {"--no-shrink", ""}) {
    const Outcome found =
        sh("hblsim stress \"it's mine.traffic\" -o 'my out' --chip next --config 'my config.toml' "
           "--fault mmu.fault=100% " +
           shrink);
    EXPECT_CONTAINS(found.err, "(next) fails the memory check");
    const std::string hint = "to run it alone: ";
    const std::size_t start = found.err.find(hint) + hint.size();
    const Outcome again = sh(found.err.substr(start, found.err.find('\n', start) - start));
    EXPECT_EQ(again.status, 125) << found.err;
    EXPECT_CONTAINS(again.err, "fails the memory check");
  }
}

TEST_F(Stress, EachOptionTakesEffectOrDrawsANote) {
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a\n");
  const std::tuple<const char*, int, const char*> cases[] = {
      {"--seeds 1 --budget", 0, "--budget has no effect in a campaign"},
      {"t --full-coverage", 125, "not hit: gaudi2 op.nop"},
      {"t -j 2", 0, "--jobs has no effect on a file that runs alone"},
      {"--seeds 1 --print --strict", 0, "--strict has no effect with --print"},
      {"--seeds 1 --shard 0/1 --full-coverage", 0, "--full-coverage has no effect on one part"},
      {"--merge --chip next", 0, "--chip has no effect with --merge"},
  };
  for (const auto& [options, status, said] : cases) {
    const Outcome outcome = sh(std::string("hblsim stress ") + options);
    EXPECT_EQ(outcome.status, status) << options;
    EXPECT_CONTAINS(outcome.err, said);
  }
  EXPECT_EQ(sh("hblsim stress --seeds 1 --quiet").err, "");
}

TEST_F(Stress, ACaseOfNextCanBeRecordedAndReplayed) {
  const Outcome alone =
      sh("hblsim stress --record r '" + kSource + "/examples/traffic/verbs.traffic'");
  EXPECT_EQ(alone.status, 0);
  // Four sends, ten additions and their results, and the read.
  EXPECT_CONTAINS(alone.err, "12168 were checked, and 0 cannot be known");
  EXPECT_CONTAINS(sh("hblsim replay r").err, "the replay has the recorded trace_hash");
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
      {"--rtl all --chip next", "the RTL covers gaudi2 and gaudi3"},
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
  for (const Chip chip : {Chip::kGaudi2, Chip::kGaudi3, Chip::kNext}) {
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

TEST_F(TrafficRun, RunsOnNext) {
  ok("hblsim run --chip next --report r.json --traffic '" + kSource +
     "/examples/traffic/stream.traffic'");
  EXPECT_EQ(ok("jq -c '[.wqes, .payload_bytes]' r.json"),
            fmt::format("[820,{}]\n", (20 << 20) + 800 * 256));
  const Outcome failed =
      sh("hblsim run --traffic '" + kSource + "/examples/traffic/verbs.traffic'");
  EXPECT_EQ(failed.status, 1);
  EXPECT_CONTAINS(failed.err,
                  "completed in error: 3; the first is of line 15, with ibv_wc_status 10");
}

// Messages arrive faster than a link of 100 Gb/s can carry them, so each waits longer than the
// last.
TEST_F(TrafficRun, CountsTheWaitForARingSlot) {
  scratch.write("t",
                "hblsim-traffic 1\nqp a entries=16\nwrite a size=64KiB count=1000 every=1us "
                "from=device to=device\n");
  EXPECT_CONTAINS(sh("hblsim run --traffic t --report r.json").err, "from arrival to completion");
  const auto field = [&](const std::string& name) {
    return std::stod(ok("jq ." + name + " r.json"));
  };
  const double longest_ns = 1000 * 65536 * 8 / 100.0 - 999 * 1000;
  const double headers_ns = 0.02 * longest_ns;
  EXPECT_NEAR(field("from_arrival_max_ns"), longest_ns + headers_ns / 2, headers_ns / 2);
  EXPECT_NEAR(field("from_arrival_p99_ns") / field("from_arrival_max_ns"), 0.99, 0.005);
  EXPECT_NEAR(field("from_arrival_p50_ns") / field("from_arrival_max_ns"), 0.5, 0.005);
  // The rest is the WQE's own time, and the doorbell's and the CQE's way over PCIe.
  EXPECT_NEAR(field("from_arrival_mean_ns") - field("ring_wait_mean_ns"), field("wqe_mean_ns"),
              1000);
}

// The sender's ring holds 31 entries, and it comes to them long after the receiver has stopped
// asking for room. Each outage takes a different part of what the two then say.
TEST_F(TrafficRun, ARendezvousEndsInACompletionOrAnErrorWhateverIsLost) {
  scratch.write("t",
                "hblsim-traffic 1\nport retries=9\nport card=1 retries=9\n"
                "qp a peer-type=sender peer-entries=32 timeout=3\nrendezvous a size=8 count=32 "
                "sender-at=1ms\n");
  const auto outcome = [&](const std::string& fault) {
    return sh("hblsim run --traffic t --report r.json --fault " + fault);
  };
  for (const char* fault :
       {"link.drop,frames=acks,card=1,at=1ms,for=100us", "link.drop,at=200us,for=150us"}) {
    EXPECT_EQ(outcome(fault).status, 0) << fault;
    EXPECT_EQ(ok("jq -c '[.wqes, .faults[0].strikes > 0]' r.json"), "[64,true]\n") << fault;
    // A few small packets cannot keep anything busy for a millisecond.
    EXPECT_EQ(ok("jq '.utilisation.resources[0].utilisation < 0.05' r.json"), "true\n") << fault;
  }
  EXPECT_CONTAINS(outcome("link.drop,at=100us,for=800us").err, "syndrome 0x40");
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
