#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Cli = Shell;

const std::string kTenWrites = " -n 2 -- hbl_perf write-bw --size 64KiB --iters 10 --memory host";

TEST_F(Cli, ProgramsOwnStandardOutput) {
  const Outcome outcome = sh("hblsim run -- echo hello -n --help");
  EXPECT_EQ(outcome.out, "hello -n --help\n");
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(ok("echo in | hblsim run cat -n"), "     1\tin\n");
  EXPECT_EQ(ok("hblsim run -- env | grep -c SYSTEMC || true"), "0\n");
  EXPECT_EQ(ok("hblsim --version"), "hblsim " HBLSIM_VERSION "\n");
  EXPECT_CONTAINS(ok("hblsim run --help"), "--topology");
}

TEST_F(Cli, RanksCountThroughAllPrograms) {
  EXPECT_EQ(ok("hblsim run -n 2 -- sh -c 'echo a$HBLSIM_RANK/$HBLSIM_RANKS' : "
               "sh -c 'echo b$HBLSIM_RANK/$HBLSIM_RANKS' | sort"),
            "a0/4\na1/4\nb2/4\nb3/4\n");
}

TEST_F(Cli, ExitsAsTimeoutDoes) {
  EXPECT_EQ(sh("hblsim run -- true : sh -c 'exit 7'").status, 7);
  EXPECT_EQ(sh("hblsim run --timeout 1ms -n 2 -- hbl_perf write-bw --iters 1000000").status, 124);
  EXPECT_EQ(sh("touch plain; hblsim run -- ./plain").status, 126);
  EXPECT_EQ(sh("hblsim run -- ./absent").status, 127);
}

TEST_F(Cli, RefusesBeforeAnyProgramStarts) {
  scratch.write("typo.toml", "[pcie]\r\n\r\nlatncy_ns = 1\r\n");
  scratch.write("g3.toml", "chip = 'Gaudi3'");
  const std::vector<std::array<std::string, 2>> cases{
      {"--reprot x", "did you mean '--report'?"},
      {"--chip gaudi", "did you mean 'gaudi2'?"},
      {"--topology sever", "did you mean 'server'?"},
      {"--topology pair --servers 2", "does not go with"},
      {"--servers 1e9", "1 to 128 servers"},
      {"-n 0", "1 to 1024"},
      {"--set pcie.latency", "KEY=VALUE"},
      {"--set switch.xon=1MiB", "PFC needs"},
      {"--config typo.toml", "typo.toml:3: unknown parameter 'pcie.latncy_ns'; did you mean"},
      {"--config g3.toml --chip gaudi2", "g3.toml:1: this file is for Gaudi3"},
      {"--config g3.toml --report ./g3.toml", "--config and --report both name"},
      {"--report a --pcap a", "both name a"},
      {"--report no/such.json", "cannot write no/such.json: No such file"},
      {"--provider .", "no provider in ."},
      {"--fault link.drop=1,card=2", "cards 0 to 1"},
      {"--timeout 5", "needs a unit"},
      {"--seed -1", "--seed"},
      {"--cpu many", "many"},
      {"--log=wqes", "did you mean 'wqe'?"},
      {"--log wqe", "write --log=wqe"}};
  for (const auto& c : cases) expect_refusal("hblsim run " + c[0] + " -- echo ran", c[1]);
  expect_refusal("hblsim run", "no program");
  expect_refusal("hblsim run -- echo ran :", "a program on each side");
  expect_refusal("hblsim rnu", "did you mean 'run'?");
  expect_refusal("hblsim run --report /dev/full -- true", "No space left");
  expect_refusal("hblsim params > /dev/full", "No space left");
}

TEST_F(Cli, ParametersLayerAndReadBack) {
  scratch.write("a.toml",
                "\xEF\xBB\xBF"
                "chip = 'gaudi3'\r\n[PCIe]\r\nlatency = '1us'\r\n[hbm]\r\nlatency_ns = 7");
  const std::string listing =
      ok("hblsim params --set hbm.latency=9ns --config a.toml --format csv | cut -d, -f1-3,6");
  EXPECT_CONTAINS(listing, "\npcie.latency_ns,1000,ns,user\n");
  EXPECT_CONTAINS(listing, "\nhbm.latency_ns,9,ns,user\n");
  EXPECT_CONTAINS(listing, "\nport.rate_gbps,200,Gbps,published\n");
  ok("hblsim params --config a.toml --format toml > all.toml");
  EXPECT_EQ(ok("hblsim params --config all.toml"), ok("hblsim params --config a.toml"));
  EXPECT_EQ(ok("hblsim params PCIe.latency | wc -l"), "2\n");
}

TEST_F(Cli, TopologiesGiveTheirCards) {
  scratch.write("t.toml", "cards = 3");
  const auto cards = [&](const std::string& options) {
    return ok("hblsim run " + options + " -- ibv_devices | grep -c hbl_");
  };
  EXPECT_EQ(cards(""), "2\n");
  EXPECT_EQ(cards("--topology Loopback"), "1\n");
  EXPECT_EQ(cards("--topology server"), "8\n");
  EXPECT_EQ(cards("--servers 2 --chip gaudi3"), "16\n");
  EXPECT_EQ(cards("--topology t.toml"), "3\n");
}

TEST_F(Cli, WiringNamesBothEndsByTheirVerbsNumbers) {
  scratch.write("t.toml", "cards = 2\ncables = ['0:0 = 1:4', '0:2 = 0:2']");
  const std::string text = ok("hblsim wiring --topology t.toml | tr -s ' '");
  for (const char* line :
       {"\nhbl_0 port 1 internal hbl_1 port 5\n", "\nhbl_1 port 5 internal hbl_0 port 1\n",
        "\nhbl_0 port 2 internal nothing\n", "\nhbl_0 port 3 internal itself\n",
        "\nhbl_1 port 9 external the switch\n"}) {
    EXPECT_CONTAINS(text, line);
  }
  // Three links between every two cards of a server.
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    EXPECT_EQ(ok("hblsim wiring --topology server --chip " + chip +
                 " | awk '$4 == \"internal\" {print $1, $5}' | sort | uniq -c | grep -c '^ *3 '"),
              "56\n");
  }
}

TEST_F(Cli, TakesAProviderFromAnyFolder) {
  ok("mkdir -p mine/lib && cp " + (build_dir() / "lib/libhbl.so.1").string() + " mine/lib");
  const std::string loaded =
      "LD_DEBUG=files ibv_devinfo 2>&1 | grep -e 'calling init.*libhbl[.-]' -e hca_id";
  for (const char* link : {"true", "ln -s libhbl.so.1 mine/lib/libhbl-rdmav34.so"}) {
    ok(link);
    const std::string text = ok("hblsim run --provider mine -- sh -c \"" + loaded + "\"");
    EXPECT_CONTAINS(text, "/mine/lib/libhbl");
    EXPECT_CONTAINS(text, "hbl_1");
  }
}

TEST_F(Cli, ReportAgreesWithArithmetic) {
  const Outcome outcome = sh("hblsim run --report r.json --set pcie.latency=300" + kTenWrites);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_CONTAINS(outcome.err, "latencies are assumed");
  EXPECT_EQ(ok("jq -c '[.schema, .data_packets, .retransmitted_packets, .mmu_faults, .reproducible,"
               " .payload_bytes, [.ports[] | [.card, .port, .data_packets]],"
               " .parameters[\"pcie.latency_ns\"], (.trace_hash | length)]' r.json"),
            R"([1,80,0,0,true,655360,[[0,0,80],[1,0,0]],{"value":300,"basis":"user"},16])"
            "\n");
  // 80 frames of 8290 bytes at 100 Gb/s, and one trip's latency.
  const double active_ns = std::stod(ok("jq .active_time_ns r.json"));
  EXPECT_GT(active_ns, 80 * 663.2);
  EXPECT_LT(active_ns, 80 * 663.2 + 20'000);
  EXPECT_EQ(ok("jq '.sim_time_ns > 5e9 and .wall_time_s > 0 and .systemc_events > 80' r.json"),
            "true\n");
}

TEST_F(Cli, TheSeedDecidesTheFaultsAndTheDataSurvives) {
  const auto hash = [&](const std::string& seed) {
    EXPECT_CONTAINS(ok("hblsim run --report r.json --fault link.drop=10% --seed " + seed +
                       kTenWrites + " --check"),
                    "data check passed");
    EXPECT_EQ(ok("jq '.retransmitted_packets > 0 and .faults[0].strikes > 0' r.json"), "true\n");
    return ok("jq .trace_hash r.json");
  };
  const std::string first = hash("1");
  EXPECT_EQ(first, hash("1"));
  EXPECT_NE(first, hash("2"));
}

TEST_F(Cli, StrictFailsARunThatWasWarned) {
  // The switch knows no station at the address of a port that a cable has taken.
  scratch.write("t.toml", "cards = 2\ncables = ['0:8 = 0:8']");
  const std::string run =
      " --topology t.toml -n 2 -- sh -c "
      "'hbl_perf write-bw --first-port 9 --iters 1 --size 8 --qp-timeout 1; true'";
  EXPECT_EQ(sh("hblsim run" + run).status, 0);
  const Outcome strict = sh("hblsim run --strict" + run);
  EXPECT_EQ(strict.status, 125);
  EXPECT_CONTAINS(strict.err, "no port of a switch has that MAC address");
  ok("hblsim run --strict" + kTenWrites);
}

TEST_F(Cli, LogsInOrderOfTimeWithoutChangingTheRun) {
  ok("hblsim run --report plain.json" + kTenWrites);
  ok("hblsim run -q --report logged.json --pcap w.pcap --log=all" + kTenWrites + " 2> all.log");
  EXPECT_EQ(ok("jq .trace_hash plain.json"), ok("jq .trace_hash logged.json"));
  ok("grep '^hblsim: \\[' all.log | cut -c10-21 | sort -c -s -n");
  EXPECT_EQ(ok("grep -c 'packet: hbl_0 port 1: sent write' all.log"), "80\n");
  ok("hblsim run --log" + kTenWrites + " 2> usual.log");
  EXPECT_EQ(ok("grep -c -e 'wqe: .* write size=65536' -e 'packet:' -e 'dma:' usual.log"), "10\n");
}

TEST_F(Cli, TsharkDecodesAWriteAndItsAck) {
  ok("hblsim run --pcap w.pcap -n 2 -- hbl_perf write-bw --size 8201 --iters 1 --memory host");
  EXPECT_EQ(ok("tshark -r w.pcap -o ip.check_checksum:TRUE -T fields -E separator=, -e eth.src "
               "-e frame.len -e ip.checksum.status -e infiniband.bth.opcode "
               "-e infiniband.bth.padcnt -e infiniband.bth.p_key -e infiniband.bth.destqp "
               "-e infiniband.bth.a -e infiniband.bth.psn -e infiniband.reth.dmalen "
               "-e infiniband.aeth.syndrome"),
            "02:00:00:00:00:00,8266,1,10,0,65535,0x000001,0,0,8192,\n"
            "02:00:00:00:00:00,86,1,10,3,65535,0x000001,1,1,9,\n"
            "02:00:00:00:01:00,62,1,17,0,65535,0x000001,0,1,,31\n");
}

TEST_F(Cli, NoTemporaryFolderStaysForGood) {
  ok("mkdir -p tmp/hblsim-run-mine");
  // Waits until the program has started, then signals hblsim.
  const auto signalled = [&](const std::string& signal) {
    return sh("rm -f up; TMPDIR=tmp hblsim run -- sh -c 'touch up; exec tail -f /dev/null' & "
              "until [ -e up ]; do sleep 0.05; done; TMPDIR=tmp hblsim run -- true; "
              "ls tmp | wc -l; kill -" +
              signal +
              " $!; wait $!; "
              "[ " +
              signal +
              " = TERM ] || while [ $(ls tmp | wc -l) = 2 ]; do sleep 0.02; done; "
              "ls tmp | wc -l")
        .out;
  };
  EXPECT_EQ(signalled("TERM"), "2\n1\n");
  EXPECT_EQ(signalled("KILL"), "2\n1\n");
  EXPECT_EQ(ok("TMPDIR=tmp hblsim run -- true; ls tmp"), "hblsim-run-mine\n");
}

}  // namespace
}  // namespace hblsim::test
