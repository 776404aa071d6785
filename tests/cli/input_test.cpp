// Input as people write it, through every command that reads it.
#include <fmt/core.h>

#include "cli/calibrate/measurement.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Input = Shell;
using Pairs = std::vector<std::array<std::string, 2>>;

std::string with_line_ends(const std::string& text, const std::string& end) {
  std::string result;
  for (const char letter : text) result += letter == '\n' ? end : std::string(1, letter);
  return result;
}

TEST_F(Input, EveryKindOfFileMeansTheSameHoweverItWasSaved) {
  struct Kind {
    std::string plain;
    std::string other_case;
    std::string command;  // which reads the file `in`
  };
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=4KiB");
  const std::string hash = " --report r.json && jq .trace_hash r.json";
  const std::vector<Kind> kinds{
      {"chip = 'gaudi3'\n[pcie]\nlatency_ns = 1500\n[switch]\nxon_bytes = 4096\npfc = false\n",
       "Chip = 'GAUDI3'\n[PCIe]\nLATENCY = '1.5 US'\n[Switch]\nXon = '4kib'\nPFC = False\n",
       "hblsim params --config in"},
      {"cards = 2\ncables = ['0:0 = 1:0']\n[card.1]\nexternal_ports = '0-3'\n",
       "CARDS = 2\nCables = ['0:0 = 1:0']\n[Card.1]\nExternal_Ports = '0-3'\n",
       "hblsim run --traffic t --topology in" + hash},
      {"hblsim-traffic 1\nchip gaudi3\nqp a\nwrite a size=2048 from=device count=3 every=2000ns\n",
       "HBLSIM-Traffic 1\nChip Gaudi3\nQP A\nWRITE A Size=2KIB FROM=Device COUNT=3 every=2US\n",
       "hblsim run --traffic in" + hash},
      {"command,value,unit\nhbl_perf write-lat --iters 2,2.5,us\n",
       "Results of our board;;\n;;\nCommand;VALUE;Unit\nHBL_PERF Write-Lat --iters 2;2,5;USEC\n",
       "hblsim calibrate in --fit pcie.latency && cat calibrated.toml"}};
  for (const Kind& kind : kinds) {
    const auto result = [&](const std::string& text) {
      scratch.write("in", text);
      return ok(kind.command);
    };
    const std::string expected = result(kind.plain);
    EXPECT_NE(expected, "");
    for (const std::string& text :
         {"\xEF\xBB\xBF" + with_line_ends(kind.plain, "\r\n"),
          "\n" + with_line_ends(kind.plain, " \t\n\n"), with_line_ends(kind.plain, "\r"),
          kind.other_case.substr(0, kind.other_case.size() - 1)}) {
      EXPECT_EQ(result(text), expected) << text;
    }
  }
}

TEST_F(Input, WhatIsAmbiguousOrWrongGivesFileLineAndCause) {
  const std::vector<std::array<std::string, 3>> cases{
      {"command;value;unit\nib_write_lat;2,5;us\nib_write_lat -s 8;2.500;ns", "calibrate in",
       "in:3: the values have both ',' and '.'"},
      {"command,value,unit\n\nib_write_lat,\"2,500\",ns", "calibrate in",
       "in:3: '2,500 ns' is not"},
      {"command,value,unit\nib_write_bw,900,MB/sec", "calibrate in",
       "in:2: '900 MB/sec' is ambiguous"},
      {"command,value,unit,notes\nib_write_lat,2,us,\"a\nb\"\nib_write_lat,3,us,\"c",
       "calibrate in", "in:4: a field opens a quote"},
      {"\r\npcie.rate = '16 gb/s'", "params --config in", "in:2: pcie.rate_gbps: '16 gb/s' is not"},
      {"[pcie]\nlatency = 400\nlatency_ns = 3", "params --config in",
       "in:3: pcie.latency_ns is set twice"},
      {"command,value,unit,value", "calibrate in", "in:1: the header has two columns 'value'"},
      {"\ncommand,vaule,unit", "calibrate in",
       "in:2: unknown column 'vaule'; did you mean 'value'"},
      {"command,value,units", "calibrate in", "in:1: unknown column 'units'"},
      {"cards = 2\ncabels = []", "run --topology in true", "in:2: unknown key 'cabels'"},
      {"hblsim-traffic 1\n\nwrtie a", "stress in", "in:3: unknown statement 'wrtie'"}};
  for (const auto& [text, words, cause] : cases) {
    scratch.write("in", text);
    expect_refusal("hblsim " + words, cause);
  }
}

TEST_F(Input, MeasurementsHaveTheValuesThatWereMeant) {
  const std::string header = "command,value,unit,notes\n";
  const std::vector<std::pair<std::string, double>> cases{
      {header + "ib_write_bw,16,GBps", 128},
      {header + "ib_write_bw,16,Gbps", 16},
      {header + "ib_write_bw,1000,MiB/sec", 8.388608},
      {header + "ib_write_lat,2.5,\u03BCs", 2.5},
      {header + "ib_write_lat,\"2,510.5\",ns", 2.5105},
      {"command;value;unit\nib_write_lat;2.510,5;ns", 2.5105},
      {header + "ib_write_lat,1,us,19\" rack\nib_write_lat,2,us,\"two\nlines\"", 2},
      {"command,value,unit,iters\nib_write_lat,1,us,9\ncommand,iters,unit,value\nib_write_lat,9,us,"
       "3",
       3}};
  for (const auto& [text, value] : cases) {
    EXPECT_DOUBLE_EQ(cli::read_measurements(scratch.write("in", text)).back().value, value) << text;
  }
  scratch.write("in", "command;value;unit\nib_write_lat;2.510;ns");
  expect_refusal("hblsim calibrate --noise 0 in", "the point in '2.510' is read as a decimal mark");
}

// A reader whose time grew with the square of these would take hours.
TEST_F(Input, LargeJsonIsRefusedOrReadInOnePass) {
  std::string events;
  std::string keys;
  std::string loads;
  for (int i = 0; i < 300'000; ++i) {
    events += "{},";
    keys += fmt::format(R"("{}":0,)", i);
    loads += i < 20'000 ? fmt::format(R"({{"resource":"{}","utilisation":1}},)", i) : "";
  }
  const std::string head = R"({"schema":1,"trace_hash":"",)";
  scratch.write("timeline", R"({"traceEvents":[)" + events + "{}]}");
  scratch.write("keys", head + keys + R"("":0})");
  scratch.write("loads",
                head + R"("utilisation":{"resources":[)" + loads + R"({"resource":""}]}})");
  scratch.write("cut", "{\n\"schema\": 1,\n oops}");
  expect_refusal("hblsim compare timeline timeline", "it is a timeline");
  expect_refusal("hblsim compare keys keys", "more keys than 1000");
  expect_refusal("hblsim compare cut cut", "line 3 is not JSON");
  EXPECT_CONTAINS(ok("hblsim compare loads loads"), "The reports agree.");
}

TEST_F(Input, EveryCommandSuggestsTheNearestWord) {
  scratch.write("m.csv", "command,value,unit\nib_write_lat,2,us");
  const Pairs cases{{"docter", "doctor"},
                    {"params pice", "pcie"},
                    {"run --rtl al true", "all"},
                    {"--versoin", "--version"},
                    {"doctor --provder x", "--provider"},
                    {"params --fromat csv", "--format"},
                    {"params --format tmol", "toml"},
                    {"params pcei", "pcie"},
                    {"params --set pcie.latnecy=1", "pcie.latency"},
                    {"params --set rx.pause=ture", "true"},
                    {"run --Topology pair -- true", "--topology"},
                    {"run --cpu atuo -- true", "auto"},
                    {"run --provider bultin -- true", "builtin"},
                    {"run --rtl cq_writter -- true", "cq_writer"},
                    {"run --waves w.fst --waves-blocks mmmu -- true", "mmu"},
                    {"run --dump-at eror -- true", "error"},
                    {"run --fault link.dorp=1% -- true", "link.drop"},
                    {"run --fault link.drop,crad=1 -- true", "card"},
                    {"run --fault ioclt,nth=1 -- true", "ioctl"},
                    {"run --fault verb.creat_qp -- true", "create_qp"},
                    {"replay --pacp x r", "--pcap"},
                    {"stress --shrad 1/2", "--shard"},
                    {"stress --chip gaudy3", "gaudi3"},
                    {"compare --hlep", "--help"},
                    {"sweep --vray x=1 -- true", "--vary"},
                    {"sweep --seeds 1 --topolgy pair -- true", "--topology"},
                    {"sweep --merge --ouut x", "--out"},
                    {"sweep --vary pcie.latnecy=1 -- true", "pcie.latency"},
                    {"failpoints --erno EIO -- true", "--errno"},
                    {"failpoints --stirct -- true", "--strict"},
                    {"failpoints --errno ENOMEN -- true", "ENOMEM"},
                    {"calibrate --holdot 0 m.csv", "--holdout"},
                    {"calibrate --fit pcie.latnecy m.csv", "pcie.latency"}};
  for (const auto& [words, nearest] : cases) {
    expect_refusal("hblsim " + words, "did you mean '" + nearest + "'?");
  }
}

// /dev/zero has no end, so a reader with no limit would never return.
TEST_F(Input, TheStatedLimitsAreRefused) {
  scratch.write("many.toml", "cards = 1025");
  scratch.write("deep.toml", "cards = " + std::string(100'000, '['));
  ok("mkdir deep");
  scratch.write("deep/sweep.json", std::string(100'000, '[') + std::string(100'000, ']'));
  const Pairs cases{{"params --config /dev/zero", "limit of 4 MiB"},
                    {"run --topology /dev/zero true", "limit of 4 MiB"},
                    {"run --traffic /dev/zero", "limit of 4 MiB"},
                    {"stress /dev/zero", "limit of 4 MiB"},
                    {"calibrate /dev/zero", "limit of 4 MiB"},
                    {"compare /dev/zero /dev/zero", "limit of 64 MiB"},
                    {"replay /dev/zero", "/dev/zero"},
                    {"run --topology many.toml true", "many.toml:1: a run takes 1 to 1024 cards"},
                    {"run --servers 129 true", "1 to 128 servers"},
                    {"run -n 1025 true", "1 to 1024"},
                    {"run --topology deep.toml true", "depth of 256"},
                    {"compare deep/sweep.json deep/sweep.json", "nests deeper than 64"},
                    {"sweep --merge deep", "nests deeper than 64"},
                    {"sweep --vary pcie.latency=1..1e9 -- true", "up to 100000 points"},
                    {"stress --seeds 0-9999999", "more than 1000000"}};
  for (const auto& [words, cause] : cases) expect_refusal("hblsim " + words, cause);
}

TEST_F(Input, AMergeNoticesAFileThatChangedBetweenShards) {
  for (const std::string edited : {"a.traffic", "c.toml", "t.toml"}) {
    scratch.write("a.traffic", "hblsim-traffic 1\nqp a\nwrite a size=64\n");
    scratch.write("c.toml", "pcie.latency = 300\n");
    scratch.write("t.toml", "cards = 2\ncables = ['0:0 = 1:0']\n");
    const std::string shard =
        "hblsim stress --config c.toml --topology t.toml a.traffic a.traffic --shard ";
    ok(fmt::format("{0}1/2 && {0}2/2 && hblsim stress --merge", shard));
    ok(fmt::format("echo '# edited' >> {} && {}2/2", edited, shard));
    expect_refusal("hblsim stress --merge", edited + " has changed between the parts");
  }
}

}  // namespace
}  // namespace hblsim::test
