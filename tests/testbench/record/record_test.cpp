// --record, hblsim replay, --dump-at and --vectors.
#include <algorithm>
#include <memory>

#include "sim/core/timed_event.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

const std::string kSource = HBLSIM_SOURCE_DIR;
const std::string kStream = " -n 2 -- hbl_perf write-bw --size 20KiB --iters 300 --memory host";
const std::string kPingPong = " -n 2 -- hbl_perf write-lat --size 64 --iters 100";

class Replay : public Shell {
 protected:
  void expect_same_run(const std::string& recorded, const std::string& replay_options = "") {
    ok("hblsim " + recorded.substr(0, recorded.find(' ')) + " --record r --report a.json" +
       recorded.substr(recorded.find(' ')));
    const Outcome outcome = sh("hblsim replay r --report b.json " + replay_options);
    EXPECT_EQ(outcome.status, 0) << recorded << outcome.err;
    const std::string figures =
        "jq -c '[.trace_hash, .active_time_ns, .ports, .switch, .faults, .parameters]' ";
    EXPECT_EQ(ok(figures + "a.json"), ok(figures + "b.json")) << recorded;
    EXPECT_EQ(ok("jq '.data_packets > 0' b.json"), "true\n");
  }

  // Builds the example bench for one instance, and returns the command that runs it.
  std::string bench_for(const std::string& block) {
    const std::string folder = "v/" + block + ".card0.port0";
    const std::string rtl = "'" + kSource + "/rtl_model/";
    ok("verilator --binary --assert -fno-reloop -MAKEFLAGS 'OPT_FAST=-O0 OPT_GLOBAL=-O0' --Mdir "
       "obj -I" +
           folder + " -I'" + (build_dir() / "include/rtl").string() + "' -y " + rtl + "rtl' " +
           rtl + "vectors/vector_bench.sv'",
       280);
    return "ulimit -c 0; obj/Vvector_bench +vectors=" + folder;
  }
};
using LongReplay = Replay;
using Dump = Shell;

TEST(Alarms, RingInTheOrderInWhichTheyWereSet) {
  std::vector<int> rung;
  std::vector<std::unique_ptr<TimedEvent>> alarms;
  for (int i = 0; i < 40; ++i) {
    alarms.push_back(std::make_unique<TimedEvent>([&rung, i] { rung.push_back(i % 3 * 100 + i); }));
    alarms.back()->schedule_by(Time{1 + i % 3});
  }
  simulate();
  EXPECT_EQ(rung.size(), 40U);
  EXPECT_TRUE(std::ranges::is_sorted(rung));
}

TEST_F(Replay, ProgramsReplayToTheSameTraceHash) {
  expect_same_run("run --set pcie.latency=400ns --fault link.drop=2% --seed 5" + kStream);
  expect_same_run("run --chip gaudi3" + kPingPong);
  expect_same_run("run --topology server -n 8 -- hbl_perf allreduce --size 64KiB --iters 2");
  expect_same_run("run --rtl all" + kPingPong, "--rtl all");
}

TEST_F(Replay, RandomTrafficReplaysToTheSameTraceHash) {
  for (int seed = 1; seed <= 12; ++seed) {
    ok("hblsim stress --print --seeds " + std::to_string(seed) + " > t");
    expect_same_run("stress t");
  }
}

TEST_F(Replay, ObserversSeeWhatTheyWouldHaveSeen) {
  expect_same_run("run --pcap a.pcap" + kStream,
                  "--pcap b.pcap --log=all --waves w.fst --dump-at error --record again");
  ok("cmp a.pcap b.pcap && hblsim replay again");
}

TEST_F(Replay, TheRtlCanBeSwitchedOnAfterwards) {
  for (const std::string& programs : {kStream, kPingPong}) {
    ok("hblsim run --record r --report a.json" + programs);
    const Outcome outcome = sh("hblsim replay r --rtl all --report b.json");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_CONTAINS(outcome.err, "the cards wrote the same data to the same host addresses");
    const std::string counts = "jq -c '[.data_packets, .payload_bytes, .wqes, .cqes, .qp_errors]' ";
    EXPECT_EQ(ok(counts + "a.json"), ok(counts + "b.json"));
  }
}

TEST_F(Replay, ADamagedFileIsRefusedBeforeAnythingRuns) {
  ok("hblsim run --record r" + kStream);
  const std::string good = read_file(scratch / "r");
  const auto flipped = [&](std::size_t at) {
    std::string bytes = good;
    bytes[at] ^= 2;
    return bytes;
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "it is not a recording"},
      {flipped(0), "it is not a recording"},
      {flipped(8), "the recording has version 3, and this hblsim reads version 1"},
      {flipped(12), "the block at byte 12 is out of place"},
      {flipped(40), "the block at byte 12 fails its checksum"},
      {flipped(good.size() / 2), "fails its checksum"},
      {good.substr(0, good.size() - 1), "is cut short"},
      {good.substr(0, 12), "is cut short"},
      {good + "x", "bytes follow its last record"},
  };
  for (const auto& [bytes, cause] : cases) {
    scratch.write("bad", bytes);
    expect_refusal("hblsim replay bad --report b.json", cause);
    ok("test ! -e b.json");
  }
  EXPECT_CONTAINS(sh("hblsim replay absent").err, "absent: cannot read it: No such file");
  EXPECT_CONTAINS(sh("hblsim replay r --record r").err, "the recording and --record both name r");
  EXPECT_CONTAINS(sh("hblsim run --record /dev/full" + kPingPong).err, "No space left");
}

TEST_F(LongReplay, TheExampleBenchPlaysTheVectorsAndCanFail) {
  ok("hblsim run --record r" + kPingPong + " && hblsim replay r --rtl cq_writer --vectors v");
  const std::string bench = bench_for("cq_writer");
  EXPECT_CONTAINS(
      ok(bench),
      "PASS: " + ok("wc -l < v/cq_writer.card0.port0/stimulus.hex | tr -d '\\n'") + " cycles");
  ok("sed -i '9y/01/10/' v/cq_writer.card0.port0/expected.hex");
  const Outcome spoilt = sh(bench);
  EXPECT_NE(spoilt.status, 0);
  EXPECT_CONTAINS(spoilt.out, "the block differs at line 9");
}

TEST_F(LongReplay, TheExampleBenchPlaysEveryBlock) {
  ok("hblsim stress --rtl all --vectors v '" + kSource + "/examples/traffic/directed.traffic'");
  for (const char* block : {"qp_context", "wqe_fetch", "mmu", "cq_writer"}) {
    EXPECT_CONTAINS(ok(bench_for(block)), "PASS: ");
  }
}

TEST_F(Dump, ShowsTheEntryAtWhichAQpFailed) {
  scratch.write("t",
                "hblsim-traffic 1\nbuffer b size=8KiB address=0x7000000 access=read-only\n"
                "buffer d memory=device\nqp a number=5 entries=16\nwrite a from=b "
                "size=8\nwait\nwrite a from=b size=0x123 swqe[7]=1\n");
  for (const std::string options : {"", " --rtl qp_context"}) {
    const Outcome outcome = sh("hblsim stress t --dump-at error --report a.json" + options);
    for (const char* text :
         {"when hbl_0 port 1 qp 5 failed with syndrome 0x90", "qp 5 requester (in error): to qp 1",
          "16 entries of 32 bytes, PI 2, sending 1, CI 1",
          "SWQE 82010000 23010000 00000007 00000000",
          "qp 1 responder (open): to qp 5, ASID 1, CQ 2, key 0x0, expects PSN 1",
          "CQ 2: 256 entries", "TLB: ASID 1 0x0000000007000000 -> ",
          "0x0000000007000000..0x0000000007002000: 2 x 4 KiB of host memory",
          "0x1001001800000000..0x1001001830000000: 1 x 768 MiB of HBM"}) {
      EXPECT_CONTAINS(outcome.err, text);
    }
    ok("hblsim stress t --report b.json" + options);
    EXPECT_EQ(ok("jq .trace_hash a.json"), ok("jq .trace_hash b.json"));
  }
}

TEST_F(Dump, ShowsAProgramsQpsAtATime) {
  ok("hblsim run --report a.json" + kStream);
  const std::string middle =
      ok("jq -j '.active_start_ns + .active_time_ns / 2 | floor' a.json") + "ns";
  const Outcome outcome = sh("hblsim run --report b.json --dump-at " + middle +
                             " --dump-at 99s --dump-at error" + kStream);
  for (const char* text :
       {"waits for an acknowledgement", ", sent\n      SWQE 02", "no dump: there was no QP error",
        "no dump: the cards did nothing after 99000000000.000 ns"}) {
    EXPECT_CONTAINS(outcome.err, text);
  }
  EXPECT_EQ(ok("jq .trace_hash a.json"), ok("jq .trace_hash b.json"));
  EXPECT_CONTAINS(sh("hblsim run --dump-at soon -- true").err, "--dump-at takes 'error' or a time");
}

}  // namespace
}  // namespace hblsim::test
