#include <array>

#include "tests/testbench/workload/support.h"

namespace hblsim::test {
namespace {

constexpr double kMiB = 1 << 20;
// A first write takes under 3 us, after page walks of up to 12 reads across PCIe.
constexpr double kStartNs = 3000 + 12 * 520;
const std::string kHeader = "name,type,src,dst,ranks,size,duration,start,after\n";

class CsvWorkload : public testing::Test {
 protected:
  Simulation play(const std::string& text, const std::string& options = "") {
    return simulate_cleanly(options + " --workload " + scratch.write("w.csv", text));
  }

  Scratch scratch;
};

TEST_F(CsvWorkload, AFlowUsesAllPortsBetweenItsCardsAndIsTimedFromItsArrival) {
  const Simulation result = play(
      "name,src,dst,size,start\nnear,0,1,60MiB,\nfar,2,11,6MiB,100us\ntiny,4,5,1,", "--servers 2");
  EXPECT_NEAR(of_flow(result, "near", "time_ns"), wire_ns(60 * kMiB, 3) + kStartNs / 2,
              kStartNs / 2);
  EXPECT_EQ(of_flow(result, "far", "arrival_ns"), 100'000);
  EXPECT_NEAR(of_flow(result, "far", "time_ns"), wire_ns(6 * kMiB, 3) + kStartNs / 2, kStartNs / 2);
  EXPECT_LT(of_flow(result, "tiny", "time_ns"), kStartNs);
  EXPECT_EQ(result.total("payload_bytes"), 66 * kMiB + 1);
  EXPECT_EQ(result.total("step_time_ns"), of_flow(result, "near", "time_ns"));
  EXPECT_CONTAINS(after(result.err, "2 to 11"), " far");
}

TEST_F(CsvWorkload, OnlyCommunicationOutsideComputeIsExposed) {
  const Simulation result = play(kHeader +
                                     "late,compute,,,,,5us,,sum\n"
                                     "first,compute,,,,,20us\n"
                                     "sum,allreduce,,,,8MiB,,,first\n"
                                     "hides,compute,,,,,30us,,first\n",
                                 "-n 8");
  const double sum_ns = of_flow(result, "sum", "time_ns");
  EXPECT_NEAR(sum_ns, wire_ns(2 * kMiB, 3) + 4000, 4000);
  EXPECT_EQ(of_flow(result, "sum", "arrival_ns"), 20'000);
  EXPECT_NEAR(result.total("step_time_ns"), 25'000 + sum_ns, 0.01);
  EXPECT_NEAR(result.total("exposed_communication_ns"), sum_ns - 30'000, 0.01);
  EXPECT_EQ(result.total("compute_ns"), 55'000);
  const Outcome intervals =
      run("jq -c '.workload.ranks[7] | [.compute[0], .communication[0][0]]' " +
          scratch.write("r.json", result.report));
  EXPECT_EQ(intervals.out, "[[0,50000],20000]\n");
}

TEST_F(CsvWorkload, ARankComputesOneThingAtATime) {
  const Simulation result =
      play("type,ranks,duration\ncompute,0-1,3ms\ncompute,1-7:2,4ms\ncompute,2,6ms\n");
  EXPECT_EQ(result.total("step_time_ns"), 7e6);
  EXPECT_CONTAINS(result.err, "step time 7 ms");
}

// In parts of 8 KiB, 16 ranks in two servers. All-to-all relays 7 of 8 parts that leave a server.
TEST_F(CsvWorkload, EachCollectiveMovesItsBytesOnEachChip) {
  const std::string rows =
      "type,size,src\nallreduce,128KiB\nallgather,8KiB\nreducescatter,128KiB\n"
      "alltoall,128KiB\nbroadcast,128KiB,11\nsendrecv,128KiB\n";
  constexpr int kParts = 16 * (30 + 15 + 15 + (15 + 7) + 16) + 15 * 16;
  for (const std::string options : {"--chip gaudi2", "--chip gaudi3", "--chip next",
                                    "--algorithm ring", "--cc dcqcn --fabric leaf-spine"}) {
    const Simulation result = play(rows, "--servers 2 " + options);
    EXPECT_EQ(result.total("payload_bytes"), kParts * 8192) << options;
    EXPECT_EQ(result.total("retransmitted_packets"), 0) << options;
    EXPECT_EQ(result.total("warnings"), 0) << options;
  }
}

using LongCsvWorkload = CsvWorkload;

TEST_F(LongCsvWorkload, TakesAsLongAsHblPerf) {
  const double graph_us =
      play("type,size\nallreduce,16MiB\n", "--servers 2").total("step_time_ns") / 1000;
  const Simulation programs =
      simulate_cleanly("--servers 2 -n 16 -- hbl_perf allreduce --size 16MiB --iters 1");
  EXPECT_NEAR(programs.figure("\ntime"), graph_us, 0.05 * graph_us);
}

TEST_F(CsvWorkload, ReadsAFileAsASpreadsheetSavesIt) {
  const std::string plain =
      play("name,src,dst,size,start,after\na b,0,1,4KiB,1.5us\nc,1,0,1000,,a b\n").report;
  const std::string saved = play(
                                "\xEF\xBB\xBFMy flows;;\r\n# hblsim-workload 1\r\n Size (bytes) "
                                ";Name;SRC;dst;start_us;after;\r\n"
                                "4096;\"a b\";0; 1;1.5;;\r\n;;;;;;\r\n1e3;c;1;0;;a b;\r\n")
                                .report;
  EXPECT_EQ(after(saved, "trace_hash"), after(plain, "trace_hash"));
  EXPECT_EQ(saved.substr(saved.find("\"workload\"")), plain.substr(plain.find("\"workload\"")));
}

TEST_F(CsvWorkload, AHeadingsUnitAppliesToAHexadecimalSize) {
  EXPECT_EQ(play("src,dst,size_bytes\n0,1,0x1000").total("payload_bytes"), 4096);
  EXPECT_EQ(play("src,dst,size (KiB)\n0,1,0x1F").total("payload_bytes"), 31 << 10);
}

TEST_F(CsvWorkload, PairsPortsThatASwitchJoins) {
  const auto topology = [&](const std::string& cables) {
    return " --topology " +
           scratch.write("t.toml", "cards = 2\nswitches = ['a', 'b']\ncables = [" + cables + "]");
  };
  const std::string crossed = topology("'0:8 = a', '0:22 = b', '1:8 = b', '1:22 = a'");
  EXPECT_EQ(play("src,dst,size\n0,1,1MiB", crossed).total("delivered_bytes"), kMiB);
  expect_refusal(scratch / "w.csv" + topology("'0:8 = a', '1:8 = b'"), "no cable or switch joins");
}

TEST_F(CsvWorkload, WhatIfAndASweepMeasureTheStep) {
  const Simulation run = play(kHeader + "a,compute,,,,,1ms\nb,,0,1,,8MiB,,,a", "--what-if");
  // Twice the rate saves half of the time on the wire, and none of the computation.
  const double step_ns = run.total("step_time_ns");
  EXPECT_NEAR(number_after(run.report, "\"gain\":"),
              step_ns / (step_ns - wire_ns(8 * kMiB, 3) / 2) - 1, 0.005);

  const Outcome swept =
      test::run("hblsim sweep --vary port.rate=100,200 --plot step_time_ns --out " + scratch / "s" +
                " --workload " + scratch / "w.csv");
  EXPECT_EQ(swept.status, 0) << swept.err;
  EXPECT_CONTAINS(swept.err, "step_time_ns.svg");
}

TEST_F(CsvWorkload, WhatIfBlamesTheTrunkOfAStepWithGaps) {
  const std::string flows = kHeader + "a,,0,8,,2MiB\nb,compute,,,,,1ms,,a\nc,,0,8,,2MiB,,,b";
  const std::string file = scratch.write("t.toml", R"(servers = 2
    switches = ['a', 'b']
    cables = ['0-7:8,22 = a', '8-15:8,22 = b', 'a = b'])");
  const Simulation run = play(flows, "--what-if --topology " + file);
  EXPECT_CONTAINS(run.report, R"("bottleneck": "trunk")");
  const double step_ns = run.total("step_time_ns");
  const double saved_ns = wire_ns(4 * kMiB, 1) - wire_ns(4 * kMiB, 2);
  EXPECT_NEAR(number_after(run.report, "\"gain\":"), step_ns / (step_ns - saved_ns) - 1, 0.005);
  // Faster ports leave the trunk as it was.
  EXPECT_GT(play(flows, "--improve wire --topology " + file).total("step_time_ns"),
            1e6 + wire_ns(4 * kMiB, 1));
}

TEST_F(CsvWorkload, ALostPacketWaitsForTheQpTimeout) {
  const Simulation run = simulate("--qp-timeout 8 --fault link.drop,nth=1 --workload " +
                                  scratch.write("w.csv", "src,dst,size\n0,1,8"));
  EXPECT_CONTAINS(run.err, "--qp-timeout sets how long");
  EXPECT_GE(run.total("step_time_ns"), 1024e3);
  EXPECT_LT(run.total("step_time_ns"), 2 * 1024e3 + kStartNs);
}

TEST_F(CsvWorkload, NamesWhatIsWrongAndWhere) {
  const std::vector<std::array<std::string, 2>> cases{
      {"a,,0,1,,8,,,c\nb,compute,,,,,1us,,a\nc,,1,0,,8,,,b",
       "a cycle: 'a' waits for 'c', which waits for 'b', which waits for 'a'"},
      {"a,compute,,,,,1us,,a", "a cycle: 'a' waits for 'a'"},
      {"a,,0,8,,8", "w.csv:2: dst: rank 8 is missing: the run has ranks 0 to 7"},
      {"\nfirst,,0,1,,8\nb,,0,1,,8,,,frist",
       "w.csv:4: after: no row has the name 'frist'; did you"},
      {"a,,0,1,,8\na,,0,1,,8", "w.csv:3: line 2 has the name 'a' too"},
      {"a,,1,1,,8", "src and dst are both 1"},
      {"a,,0,1,,8\nTotal,,0,1,,8", "w.csv:3: 'Total' looks like a spreadsheet's total"},
      {"a,,0-6,7,,8", "src takes one rank, not '0-6'"},
      {"a,,0,1", "this row needs a size"},
      {"a,,0,1,,2000GiB", "at most 1024 GiB"},
      {"a,,0,1,,8,1us", "a row of type flow takes no duration"},
      {"a,compute,,,,,5", "'5' needs a unit"},
      {"a,alreduce,,,,8", "did you mean 'allreduce'"},
      {"a,allreduce,,,3,8", "two ranks or more"},
      {"a,allreduce,,,0-3 2,8", "each of its ranks once"},
      {"a,broadcast,5,,0-3,8", "src 5 is not among the ranks"},
      {"a,,0,1,,8,,,,x", "'x' is under no heading"},
      {"\"a,,0,1,,8", "never closed"},
      {"# hblsim-workload 2", "only version 1"},
      {"", "no row under its header"},
  };
  for (const auto& [rows, message] : cases) {
    expect_refusal(scratch.write("w.csv", kHeader + rows), message);
  }
  expect_refusal(scratch.write("w.csv", "src,dst,size,aftr\n"), "did you mean 'after'");
  expect_refusal(scratch.write("w.csv", "src;dst;size\n0;1;1.000"), "may group thousands");
  const std::string good = scratch.write("w.csv", "src,dst,size\n0,2,8");
  expect_refusal(good + " -n 9", "try --servers 2");
  expect_refusal(good + " --report " + good, "the workload");
  expect_refusal(good + " --topology " + scratch.write("t.toml", "cards = 3\nswitch = false"),
                 "no cable or switch joins them");
}

TEST_F(CsvWorkload, ARunThatCannotEndSaysSoAndHasNoStepTime) {
  const std::string file = scratch.write("w.csv", "name,src,dst,size\nlost,0,1,1MiB\n");
  const Simulation failed = simulate("--chip next --fault link.drop=1 --workload " + file);
  EXPECT_EQ(failed.status, 1);
  EXPECT_CONTAINS(failed.err, "'lost' never completed");
  const Simulation late = simulate("--timeout 5us --workload " + file);
  EXPECT_EQ(late.status, 124);
  EXPECT_CONTAINS(late.report, "\"time_ns\": null");
  EXPECT_FALSE(contains(late.report, "step_time_ns"));
}

TEST_F(LongCsvWorkload, AMillionFlowsRunInUnderAGibibyte) {
  std::string text = "name,src,dst,size,after\n";
  for (int i = 0; i < 1'000'000; ++i) {
    text += "f" + std::to_string(i) + ',' + std::to_string(i % 8) + ',' +
            std::to_string((i + 1 + i / 8 % 7) % 8) + ",64," +
            (i < 1000 ? "" : "f" + std::to_string(i - 1000)) + '\n';
  }
  const Outcome outcome =
      run("ulimit -d 1048576; hblsim run --workload " + scratch.write("w.csv", text), 1000);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_CONTAINS(outcome.err, "1000000 flows and collectives");
}

}  // namespace
}  // namespace hblsim::test
