// What release 0.1 stored still opens, whole.
#include "tests/compat/old_release.h"

namespace hblsim::test {
namespace {

class StoredBy01 : public OldRelease {
 protected:
  std::string file(const std::string& name) const { return read_file(scratch / name); }
};

const std::string kRecordedRun = " -n 2 -- hbl_perf write-bw --size 256 --iters 4 --check";

TEST_F(StoredBy01, EveryParameterKeepsItsKeyAndValue) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    ok("hblsim params --format toml --config " + chip + ".toml > now.toml");
    const std::string settings = "sed -n 's/ *#.*//; / = /p' ";
    EXPECT_GT(std::stoi(ok(settings + chip + ".toml | sort | tee then | wc -l")), 50);
    EXPECT_EQ(ok(settings + "now.toml | sort | comm -23 then -"), "") << chip;
  }
}

TEST_F(StoredBy01, ATopologyHasItsCardsAndCables) {
  scratch.write("each_cable.traffic", R"(hblsim-traffic 1
    qp a card=0 port=2 peer-card=1 peer-port=6
    qp b card=1 port=9 peer-card=2 peer-port=9
    qp c card=2 port=5 peer-card=2 peer-port=5 peer-number=2
    qp d card=2 port=20 peer-card=0 peer-port=8
    write a size=1
    write b size=10
    write c size=100
    write d size=1000)");
  ok("hblsim run --topology topology.toml --traffic each_cable.traffic --report r.json");
  EXPECT_EQ(ok("jq -c '[.payload_bytes, .cqes]' r.json"), "[1111,4]\n");
}

TEST_F(StoredBy01, TrafficFilesRun) {
  ok("hblsim run --traffic stream.traffic --report r.json");
  EXPECT_EQ(std::stoi(ok("jq .payload_bytes r.json")), 20 * (1 << 20) + 8 * 100 * 256);
  EXPECT_CONTAINS(ok("hblsim stress directed.traffic 2>&1"), "directed.traffic passes");
}

// The fake kernel would give an odd port other numbers than these.
TEST_F(StoredBy01, TrafficKeepsItsNumbersOnAnOddPortOfGaudi3) {
  scratch.write("odd.traffic", R"(hblsim-traffic 1
    chip gaudi3
    cq port=1 number=31
    cq card=1 port=1 number=31
    qp a port=1 number=1 peer-number=20000 cq=31 entries=256
    write a size=1000 count=200 step=1000 remote-cqe)");
  EXPECT_CONTAINS(ok("hblsim stress odd.traffic --report r.json 2>&1"),
                  "passes; of the bytes written, 200000 were checked");
  EXPECT_EQ(ok("jq -c '[.payload_bytes, .cqes]' r.json"), "[200000,400]\n");
}

// Release 0.2 numbered and checked as 0.1 did.
TEST_F(StoredBy01, RecordingsFromBeforeTheDriversNumbersAndChecksGiveTheSameWork) {
  ok("cp " HBLSIM_COMPAT_TESTS "/0.2/* .");
  for (const std::string name : {"odd_port", "small_rendezvous"}) {
    ok("hblsim replay " + name + ".rec --log=cqe 2> replay.log");
    EXPECT_THAT(file("replay.log"),
                testing::ContainsRegex("has the recorded trace_hash|wrote the same data to the"));
    EXPECT_NE(file(name + ".cqes"), "");
    EXPECT_EQ(ok("sed -n 's/.* cqe: //p' replay.log"), file(name + ".cqes"));
  }
}

TEST_F(StoredBy01, ASeedsCaseKeepsTheChecksThatItReliesOn) {
  scratch.write("seed.traffic",
                "hblsim-traffic 1\nchip gaudi2\nseed 1\nqp a\nwrite a swqe[32:63]=0x40000001\n");
  const std::string said = ok("hblsim stress seed.traffic 2>&1");
  EXPECT_CONTAINS(said, "runs with nic.legacy_checks=true");
  EXPECT_CONTAINS(said, "syndrome 0x88");
  EXPECT_CONTAINS(said, "seed.traffic passes");
}

TEST_F(StoredBy01, EveryNameOfHblSvhKeepsItsValue) {
  EXPECT_EQ(ok("grep -cE '^ *(`define|localparam)' hbl.svh"), "115\n");
  EXPECT_EQ(ok("comm -23 <(sort hbl.svh) <(sort " + build_dir().string() + "/include/rtl/hbl.svh)"),
            "");
}

TEST_F(StoredBy01, MeasurementsGiveBackTheLatencyThatMadeThem) {
  ok("hblsim calibrate --fit pcie.latency_ns --out fit.toml measurements.txt");
  EXPECT_NEAR(std::stod(ok("sed -n 's/^pcie.latency_ns = //p' fit.toml")), 400, 4);
}

// A replay of another release's recording exits with 0 whatever happens, so this reads its log.
TEST_F(StoredBy01, ARecordingGivesItsCompletionsAndData) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    ok("hblsim replay " + chip + ".rec --log=cqe 2> replay.log");
    EXPECT_THAT(file("replay.log"),
                testing::ContainsRegex("has the recorded trace_hash|wrote the same data to the"));
    const std::string completions = "sed -n 's/.* cqe: .*: cq /cq /p' ";
    EXPECT_NE(ok(completions + chip + ".cqes"), "");
    EXPECT_EQ(ok(completions + "replay.log"), ok(completions + chip + ".cqes"));
  }
}

TEST_F(StoredBy01, AReportComparesAndItsFieldsRemain) {
  ok("hblsim run --report now.json --wqes now.csv --timeline now.trace" + kRecordedRun);
  EXPECT_THAT(ok("hblsim compare report.json sweep/points/00000.json"),
              testing::ContainsRegex("payload_bytes +1792 +384 "));
  ok("hblsim compare report.json now.json");

  const std::string fields = "jq -r '[paths | map(strings) | join(\".\")] | unique[]' ";
  EXPECT_EQ(ok("comm -23 <(" + fields + "report.json | sort) <(" + fields + "now.json | sort)"),
            "");
  EXPECT_EQ(ok("comm -23 <(" + fields + "timeline.json | sort) <(" + fields + "now.trace | sort)"),
            "");
  EXPECT_THAT(file("now.csv"), testing::StartsWith(ok("head -1 wqes.csv | tr -d '\\r\\n'")));
}

TEST_F(StoredBy01, ASweepMerges) {
  ok("hblsim sweep --out merged --merge sweep");
  const std::string old_columns = "cut -d, -f 1-$(head -1 sweep/results.csv | tr , '\\n' | wc -l) ";
  EXPECT_EQ(ok(old_columns + "merged/results.csv"), file("sweep/results.csv"));
}

TEST_F(StoredBy01, StressPartsMerge) {
  ok("hblsim stress --out merged --merge stress");
  EXPECT_EQ(file("merged/junit.xml"), file("stress/junit.xml"));
  // The words that explain a point may change, and points may be added.
  const auto hits = [](const std::string& folder) {
    return "<(cut -d, -f 1-4 " + folder + "/coverage.csv | sort)";
  };
  EXPECT_EQ(ok("comm -23 " + hits("stress") + " " + hits("merged")), "");
}

TEST_F(StoredBy01, TheRtlStillGivesItsVectors) {
  ok("hblsim replay gaudi2.rec --rtl cq_writer --vectors now");
  EXPECT_EQ(ok("diff -x '*.svh' {vectors,now}/cq_writer.card0.port0"), "");
}

}  // namespace
}  // namespace hblsim::test
