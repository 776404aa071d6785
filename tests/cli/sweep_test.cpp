#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Sweep = Shell;

const std::string kGrid =
    " --vary size=1KiB..16KiB:x4 --vary port.rate=25,100"
    " -n 2 -- hbl_perf write-bw --size {size} --iters 400 --memory host";

TEST_F(Sweep, RunsTheGridIntoATableAndAPlot) {
  ok("hblsim sweep --out s" + kGrid);
  EXPECT_EQ(ok("cut -d, -f1-3,5,6 s/results.csv"),
            "point,size,port.rate_gbps,headline_unit,exit_status\n"
            "0,1024,25,Gb/s,0\n1,1024,100,Gb/s,0\n2,4096,25,Gb/s,0\n3,4096,100,Gb/s,0\n"
            "4,16384,25,Gb/s,0\n5,16384,100,Gb/s,0\n");
  EXPECT_NEAR(std::stod(ok("grep ^4, s/results.csv | cut -d, -f4")), 25.0 * 8192 / 8290, 0.1);
  const std::string svg = read_file(scratch / "s/headline.svg");
  for (const char* text :
       {"port.rate_gbps = 25", "16384", "Gb/s", "latencies are assumed", "</svg>"}) {
    EXPECT_CONTAINS(svg, text);
  }
}

TEST_F(Sweep, ShardsUnderGnuParallelMergeIntoTheSameResult) {
  ok("hblsim sweep --out whole" + kGrid);
  ok("HOME=$PWD parallel -q hblsim sweep --shard {}/4 -j 1 --out part{}" + kGrid + " ::: 1 2 3 4");
  EXPECT_EQ(ok("ls part*/points/*.json | wc -l"), "6\n");
  const Outcome partial = sh("hblsim sweep --out merged --merge part1 part2 part3");
  EXPECT_EQ(partial.status, 125);
  EXPECT_CONTAINS(partial.err, "2 of 6 points are missing; the first is point 0 (size=1024");
  ok("hblsim sweep --out merged --merge part4");
  ok("cmp whole/results.csv merged/results.csv && cmp whole/headline.svg merged/headline.svg");

  ok("HOME=$PWD parallel -q hblsim sweep --shard {}/2 --out shared" + kGrid + " ::: 0 1");
  ok("hblsim sweep --out shared --merge && cmp whole/results.csv shared/results.csv");
}

TEST_F(Sweep, ResumesAfterFailuresAndInterruptions) {
  // Point 2 fails, and point 3 hangs, until the file "fixed" is there.
  const std::string sweep =
      "hblsim sweep -j 1 --vary n=1..4 -- sh -c 'echo {n} >> ran; [ -e fixed ] || "
      "case {n} in 2) echo broken >&2; exit 9;; 3) touch up; exec tail -f /dev/null;; esac'";
  const Outcome cut = sh(sweep + " & until [ -e up ]; do sleep 0.05; done; kill $!; wait $!");
  EXPECT_EQ(cut.status, 143);
  EXPECT_CONTAINS(cut.err,
                  "point 1 (n=2) ended with status 9; see sweep/points/00001.err\n  broken");
  ok("touch fixed; " + sweep);
  ok(sweep);
  EXPECT_EQ(read_file(scratch / "ran"), "1\n2\n3\n2\n3\n4\n");
}

TEST_F(Sweep, RerunsAPointWhoseOutputFailed) {
  const std::string sweep = "hblsim sweep --seeds 1 --pcap p -- sh -c 'echo >> ran'";
  EXPECT_EQ(sh("ln -s /dev/full p; " + sweep).status, 125);
  EXPECT_EQ(ok("jq .exit_status sweep/points/00000.json"), "125\n");
  ok("rm p; " + sweep + " && " + sweep);
  EXPECT_EQ(ok("wc -l < ran"), "2\n");
}

TEST_F(Sweep, RerunsAPointThatAnsweredASignalWithSuccess) {
  scratch.write("app", R"(echo $1 >> ran; [ $1 = 1 -o -e fixed ] && exit 0
    trap 'exit 0' TERM INT; touch up; while :; do sleep 1; done)");
  const std::string sweep = "hblsim sweep -j 1 --vary n=1,2 -- sh app {n}";
  // To the sweep, to its group as from a terminal, and to the point's run alone.
  const std::string start = "rm -rf sweep ran up fixed; set -m; " + sweep +
                            " & until [ -e up ]; do sleep 0.02; done; kill ";
  for (const char* target : {"-TERM $!", "-INT -- -$!", "-TERM $(pgrep -P $!)"}) {
    const Outcome cut = sh(start + target + "; wait $!");
    EXPECT_GT(cut.status, 128) << target << '\n' << cut.err;
    EXPECT_EQ(ok("grep -c '^[01],[12],,,0,' sweep/results.csv"), "1\n") << target;
    ok("touch fixed; " + sweep);
    EXPECT_EQ(read_file(scratch / "ran"), "1\n2\n2\n") << target;
  }
}

TEST_F(Sweep, ReadsTheNumberThatWasPrintedOrSaysWhyNot) {
  const std::array<std::string, 5> outputs{"1.5e-05 us\n", "1,234.5 us\r\n", "9 us\r2 ms\r",
                                           "7 us\n1,234 us\n", "-4 ns"};
  for (std::size_t i = 0; i < outputs.size(); ++i) scratch.write(std::to_string(i), outputs[i]);
  const Outcome outcome = sh("hblsim sweep --vary n=0..4 --figure 'f=absent (.)' -- cat {n}");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(ok("cut -d, -f4,5 sweep/results.csv"),
            "headline,headline_unit\n1.5e-05,us\n1234.5,us\n2,ms\n,\n-4,ns\n");
  EXPECT_CONTAINS(outcome.err, "headline of point 3 is refused: '1,234 us'");
  EXPECT_CONTAINS(outcome.err, "--figure f matches no line");
  // The plot has one unit.
  EXPECT_CONTAINS(read_file(scratch / "sweep/headline.gp"),
                  "\n1 1234.5 1234.5 1234.5\n2 2000 2000 2000\n4 -0.004 -0.004 -0.004\n");
}

TEST_F(Sweep, VariesAParameterThatOnlyOneChipHas) {
  ok("hblsim sweep --chip next --vary next.key_hit=1,2 -- true");
  expect_refusal("hblsim sweep -o b --vary next.key_hit=1,2 -- true", "unknown parameter");
}

TEST_F(Sweep, APointThatIsRefusedHasItsRow) {
  EXPECT_EQ(sh("hblsim sweep --topology loopback --vary card=0,5 --fault "
               "'link.drop=0.1,card={card}' -- true")
                .status,
            125);
  EXPECT_EQ(ok("cut -d, -f1 sweep/results.csv | wc -l"), "3\n");
}

TEST_F(Sweep, SeedsFiguresAndOddTextReachTheTable) {
  const Outcome outcome =
      sh(R"(hblsim sweep --vary "word==a'\`b\`,\"q" --seeds 7-8 --figure 'twice=is ([0-9]+)' )"
         R"(-- sh -c 'echo is $((2 * {seed})); [ {point} != 3 ]' '{word}')");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(ok("cut -d, -f1-4,7 sweep/results.csv"),
            "point,word,seed,twice,exit_status\n0,'=a'`b`,7,14,0\n1,'=a'`b`,8,16,0\n"
            "2,\"\"\"q\",7,14,0\n3,\"\"\"q\",8,16,1\n");
  EXPECT_EQ(ok("jq .seed sweep/points/00001.json"), "8\n");
  EXPECT_CONTAINS(read_file(scratch / "sweep/twice.gp"), "\n0 15 14 16\n1 14 14 14\n");
  EXPECT_CONTAINS(read_file(scratch / "sweep/twice.svg"), "=a'`b`");
}

TEST_F(Sweep, RefusesWhatWouldWasteOrMixRuns) {
  const std::vector<std::array<std::string, 2>> cases{
      {"", "needs --vary or --seeds"},
      {"--vray n=1", "did you mean '--vary'?"},
      {"--vary pcie.latncy=1", "did you mean 'pcie.latency'?"},
      {"--vary mmu.tlb_entries=16,24", "not a power of two"},
      {"--vary pcie.latency=9..1", "not a rising range"},
      {"--vary pcie.latency=1..1000 --seeds 1-1000", "up to 100000 points"},
      {"--vary p=0.1,7 --fault link.drop={p}", "above 1"},
      {"--seeds 1-2 --pcap a.pcap", "put {point} in the name"},
      {"--seeds 1 --report r.json", "takes no --report"},
      {"--seeds 1 --shard 5/4", "0 to 4"},
      {"--seeds 1 --figure x=y", "in a group"},
      {"--seeds 1 --plot goodput", "did you mean 'goodput_gbps'?"},
      {"--seeds 1 --plot wall_time_s", "unknown column to plot"},
      {"--vary pcie.latency=1 --figure 'seed=(.)' --seeds 1", "two columns would be called 'seed'"},
      {"--seeds 1 --figure 'f=(a)' --figure 'f=(b)'", "two columns would be called 'f'"},
      {"--seeds 1 --figure 'exit_status=(.)'", "another name"},
      {"--seeds 1 --out /dev/null/x", "cannot write in"}};
  for (const auto& c : cases) expect_refusal("hblsim sweep " + c[0] + " -- true", c[1]);
  ok("[ ! -e sweep ]");

  ok("echo 'pcie.latency = 1' > c.toml; hblsim sweep --seeds 1 --config c.toml -- true");
  expect_refusal("hblsim sweep --seeds 2 --config c.toml -- true", "--seeds differ");
  ok("echo 'pcie.latency = 2' > c.toml; hblsim sweep --seeds 1 --config c.toml -o b -- true");
  expect_refusal("hblsim sweep --seeds 1 --config c.toml -- true", "c.toml has changed");
  expect_refusal("hblsim sweep --merge b", "sweep holds another sweep");
  expect_refusal("echo [ > b/sweep.json; hblsim sweep --merge b", "is damaged");
  expect_refusal("echo '{\"schema\": 1}' > b/sweep.json; hblsim sweep --merge b",
                 "a field is missing");
}

}  // namespace
}  // namespace hblsim::test
