// No option is ignored in silence: each takes effect, draws a note or is refused.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <set>
#include <sstream>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

constexpr char kWorks = 'W';
constexpr char kNoted = 'N';
constexpr char kRefused = 'R';

struct Row {
  std::string words;  // the option comes first
  std::string fates;  // one of the letters above for each command of its table
  // A shell test that holds only if the option worked. It runs in the command's folder, with the
  // standard streams in `out` and `err`. `has` searches the report.
  std::string effect{};
};

// Each sends eight writes of 4 KiB. OPTIONS stands for a row's words. For --strict, $warned
// makes each a run that succeeds with a warning.
const std::vector<std::string> kKindsOfRun{
    "run --chip $chip -n 2 --report r ${warned:+--fault mmu.fault=100%} OPTIONS -- sh ../app",
    "run --chip $chip --traffic ../t$warned${warned:+.idle --topology ../three.toml} --report r "
    "OPTIONS",
    "replay ../rec$warned --report r OPTIONS",
    "stress ../t$warned --chip $chip --report r OPTIONS"};

const std::string kSameHash = "has \"$(grep trace_hash ../plain/r)\"";
const std::string kOtherHash = "! " + kSameHash;
const std::string kLatencySet = "grep -A1 pcie.latency_ns r | grep -q ': 321'";

const std::vector<Row> kOfOneRun{
    {"--chip $other", "WWRW", R"(has "chip\": \"$other")"},
    {"--config ../c.toml", "WWRW", kLatencySet},
    {"--set pcie.latency=321", "WWWW", kLatencySet},
    {"--set host.store=321", "WNNN", kOtherHash},
    {"--topology ../three.toml", "WWRW", R"(has 'cards": 3')"},
    {"--servers 1", "WWRW", R"(has 'cards": 8' || grep -q 'does not join' err)"},
    {"--fabric leaf-spine", "WWRW", R"(has 'name": "spine0' || grep -q 'does not join' err)"},
    {"--set fabric.spines=1", "NNNN"},
    {"-n 3", "WNRR", "grep -q '^rank 2' out"},
    {"--provider ../provider", "WNRR", "grep -q '/provider' out"},
    {"--cpu 4000", "RNRR"},
    {"--traffic ../short", "RWRR", R"(has 'payload_bytes": 64,')"},
    {"--workload ../w.csv", "RRRR"},
    {"--algorithm ring", "NNRR"},
    {"--cc dcqcn", "NNRR"},
    {"--qp-timeout 3", "NNRR"},
    {"--fault link.duplicate=100%", "WWWW", R"(has 'duplicate_psns": [1-9]')"},
    {"--seed 5 --fault link.duplicate=50%", "WWWW", R"(has 'seed": 5')"},
    {"--seed 5", "NNNN"},
    {"--record o", "WWWW", "hblsim replay o 2>&1 | grep -q 'has the recorded trace_hash'"},
    {"--dump-at error --fault mmu.fault=100% --timeout 20ms", "WWWW",
     "grep -q '^hbl_0 port 1' err"},
    {"--report o", "WWWW", R"(grep -q '^  "payload_bytes": 32768' o)"},
    {"--html o", "WWWW", R"(grep -q 'wqe_mean_ns": [1-9]' o)"},
    {"--wqes o", "WWWW", "[ $(grep -c ,write,4096, o) = 8 ]"},
    {"--timeline o", "WWWW", "[ $(wc -l < o) -gt 16 ]"},
    {"--what-if", "WWWR", R"(has 'gain": [0-9]' && ! has '"failure"')"},
    {"--improve pcie_latency", "WWWR", "has 'exit_status\": 0' && " + kOtherHash},
    {"--cpu-time 1", "WNRR", R"(has 'reproducible": false')"},
    {"--budget", "WWWW", "grep -q 'the latency budget of 8 WQEs' err"},
    {"--pcap o", "WWWW", "[ $(stat -c %s o) -gt 32768 ]"},
    {"--waves o.vcd", "WWWW",
     "grep -q 'scope.* hbl_1 ' o.vcd && grep -q 'scope.* cq_writer ' o.vcd"},
    {"--waves-window 1h..2h --waves o.vcd", "WWWW", "[ $(grep -c '^#' o.vcd) -lt 4 ]"},
    {"--waves-window 2h..3h --waves o.vcd", "NNNN"},
    {"--waves-cards 0 --waves o.vcd", "WWWW",
     "grep -q ' hbl_0 ' o.vcd && ! grep -q ' hbl_1 ' o.vcd"},
    {"--waves-blocks mac --waves o.vcd", "WWWW",
     "grep -q ' mac ' o.vcd && ! grep -q cq_writer o.vcd"},
    {"--log=packet", "WWWW", "grep -q '] packet: ' err"},
    {"--log=ioctl", "WNNN", "grep -q '] ioctl: ' err"},
    {"--strict", "WWWW", "grep -q -e '--strict fails the run' err"},
    {"--quiet", "WWWW", "! grep -q 'data packets' err"},
    {"--no-payload", "RWRR", kSameHash},
    {"--no-fast-paths", "WWWW", kSameHash},
    {"--timeout 1ns", "WWWW", R"(has 'exit_status": 12[45]')"}};

// next refuses these.
const std::vector<Row> kOfGaudis{
    {"--rtl cq_writer", "WWWW", kOtherHash},
    {"--rtl-coverage o --rtl cq_writer", "WWWW", "grep -q cq_writer o"},
    {"--vectors o --rtl cq_writer", "WWWW", "[ -s o/cq_writer.card0.port0/stimulus.hex ]"}};

struct Table {
  std::vector<std::string> commands;
  std::vector<Row> rows;
};

// The commands that make many runs, or none.
const std::map<std::string, Table> kTables{
    {"sweep",
     {{"sweep --seeds 1-2 OPTIONS -- echo 7 us",
       "sweep --seeds 1-2 --shard 1/2 OPTIONS -- echo 7 us", "sweep --merge OPTIONS ../swept"},
      {{"--vary pcie.latency=1,2", "WWR", "[ -e sweep/points/00003.json ]"},
       {"--seeds 1-4", "WWR", "[ -e sweep/points/00003.json ]"},
       {"--out o", "WWW", "[ -e o/points/00001.json ]"},
       {"--jobs 9999", "RRN"},
       {"--shard 0/2", "WWR", "[ -e sweep/points/00000.json -a ! -e sweep/points/00001.json ]"},
       {"--merge", "RRW", "grep -q ,7,us, sweep/results.csv"},
       {"--figure 'seven=([0-9]) us'", "WNW", "[ -e sweep/seven.gp ]"},
       {"--plot cqes", "WNW", "[ -e sweep/cqes.gp ]"},
       {"--chip next", "WWR", "grep -q '\"next\"' sweep/points/00001.json"},
       {"--seed 5", "NNR"},
       {"--set pcie.latency_ns=3 --vary pcie.latency=1", "NNR"},
       {"--report o", "RRR"}}}},
    {"failpoints",
     {{"failpoints OPTIONS -- sh ../one_call"},
      {{"--errno EIO", "W", "grep -q 'injected by.*EIO' said"},
       {"--jobs 9999", "R"},
       {"--chip next", "W", "grep -q part_id said && ! grep -q 'part_id.*4128' said"},
       {"--budget", "N"},
       {"--dump-at error", "N"},
       {"--log", "N"},
       {"--quiet", "N"},
       {"--pcap o", "R"}}}},
    {"calibrate",
     {{"calibrate ../m.csv --fit host.socket_send OPTIONS"},
      {{"--chip gaudi3", "W", "grep -q gaudi3 calibrated.toml"},
       {"--config ../c.toml", "W", "grep -q '= 321' calibrated.toml"},
       {"--set pcie.latency=321", "W", "grep -q '= 321' calibrated.toml"},
       {"--out o", "W", "[ -s o ]"},
       {"--fit host.syscall", "W", "grep -q host.syscall_ns out"},
       {"--holdout 50%", "W", "grep -q '^held out: 1 point' out"},
       {"--noise 0", "R"},
       {"--seed 5 --holdout 0", "N"},
       {"--jobs 9999", "R"}}}},
    {"params",
     {{"params OPTIONS"},
      {{"--chip next", "W", "grep -q ^next.xrc out"},
       {"--config ../c.toml", "W", "grep -q ' 321 ' out"},
       {"--set pcie.latency=321", "W", "grep -q ' 321 ' out"},
       {"--format csv", "W", "grep -q ^key,value out"},
       {"nonesuch pcie", "N"}}}},
    {"wiring",
     {{"wiring OPTIONS"},
      {{"--chip gaudi3", "W", "grep -q '^hbl_0 port 18 .* the switch' out"},
       {"--config ../gaudi3.toml", "W", "grep -q '^hbl_0 port 18 .* the switch' out"},
       {"--topology loopback", "W", "grep -q itself out"},
       {"--servers 2", "W", "grep -q '^hbl_15 port 24 ' out"},
       {"--fabric fat-tree", "W", "grep -q '^spine0 .* core0' out"},
       {"--set pcie.latency=321", "N"}}}},
    {"doctor", {{"doctor OPTIONS"}, {{"--provider absent", "W", "grep -q 'FAILED.*absent' out"}}}},
    {"stress",
     {{"stress --seeds 1 OPTIONS", "stress ../short OPTIONS", "stress --seeds 1 --print OPTIONS",
       "stress --merge ../part OPTIONS"},
      {{"--seeds 2,4", "WWRR", "grep -q seed-4 stress/junit.xml"},
       {"--out o", "WWNW", "[ -s o/junit.xml ]"},
       {"--jobs 9999", "RNNN"},
       {"--shard 0/2", "WWNR", "grep -q 'when all parts have ended' err"},
       {"--cpu-limit 1e9", "RRRN"},
       {"--merge", "RRRW", "[ -s stress/junit.xml ]"},
       {"--print", "WWWN", "grep -q '^hblsim-traffic 1' out"},
       {"--no-shrink --timeout 1ns", "WNNN",
        "[ -e stress/seed-1.traffic ] && ! grep -q shrinks err"},
       {"--fail-fast --seeds 1-3 -j 1 --no-shrink --timeout 1ns", "WWRR",
        "grep -q '0 passed, 1 failed' err"},
       {"--full-coverage", "WWNW", "grep -q 'not hit' err"},
       {"--budget", "NWNN", "grep -q 'the latency budget' err"},
       {"--pcap o", "RWRN", "[ -s o ]"}}}}};

class Options : public Shell {
 protected:
  Options() {
    scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=4KiB count=8\n");
    scratch.write("short", "hblsim-traffic 1\nqp a\nwrite a size=64\n");
    scratch.write("c.toml", "pcie.latency = 321\n");
  }

  void use_chip(const std::string& chip) {
    variables_ = fmt::format("chip={} other={}", chip, chip == "gaudi2" ? "gaudi3" : "gaudi2");
  }

  // Runs the command in a new folder, and then `test` there.
  Outcome run_in(const std::string& folder, std::string command, const std::string& words,
                 const std::string& test) const {
    command.replace(command.find("OPTIONS"), 7, words);
    return sh(fmt::format(
        "rm -rf {0}; mkdir {0}; cd {0}; export {1} warned={2}; has() {{ grep -q \"$1\" r; }}\n"
        "hblsim {3} > out 2> err; status=$?; cat err >&2; if {4}; then echo holds; fi; exit "
        "$status",
        folder, variables_, words == "--strict" ? ".warned" : "", command, test));
  }

  void expect_fate(const std::string& command, const Row& row, char fate) const {
    const Outcome outcome =
        run_in("row", command, row.words, fate == kWorks ? row.effect : "false");
    SCOPED_TRACE("hblsim " + command + "\nwith " + row.words + '\n' + outcome.err);
    if (fate == kRefused) {
      EXPECT_EQ(outcome.status, 125);
      EXPECT_FALSE(contains(outcome.err, "data packets"));
    } else if (fate == kNoted) {
      EXPECT_TRUE(outcome.status == 0 || contains(row.words, "--timeout"));
      // It names the option, or else the parameter that --set does.
      const std::string word = row.words.substr(row.words.starts_with("--set ") ? 6 : 0);
      EXPECT_THAT(outcome.err, testing::ContainsRegex("hblsim: note: [^\n]*" +
                                                      word.substr(0, word.find_first_of(" ="))));
    } else {
      EXPECT_EQ(outcome.out, "holds\n") << row.effect;
    }
  }

  void expect_column(const Table& table, std::size_t column) const {
    const std::string& command = table.commands[column];
    const Outcome plain = run_in("plain", command, "", "true");
    ASSERT_EQ(plain.status, 0) << command << '\n' << plain.err;
    EXPECT_FALSE(contains(plain.err, "has no effect")) << plain.err;
    for (const Row& row : table.rows) {
      ASSERT_EQ(row.fates.size(), table.commands.size()) << row.words;
      expect_fate(command, row, row.fates[column]);
    }
  }

 private:
  std::string variables_;
};

class OptionsOfOneRun : public Options,
                        public testing::WithParamInterface<std::tuple<std::string, std::size_t>> {};

TEST_P(OptionsOfOneRun, TakeEffectDrawANoteOrAreRefused) {
  const auto& [chip, kind] = GetParam();
  use_chip(chip);
  scratch.write("app", R"(echo rank $HBLSIM_RANK $LD_LIBRARY_PATH; [ $HBLSIM_RANK -lt 2 ] || exit 0
    HBLSIM_RANKS=2 hbl_perf write-bw --size 4KiB --iters 8 --memory host || [ -n "$warned" ])");
  scratch.write("t.warned",
                "hblsim-traffic 1\nqp a\nbuffer b access=none\nwrite a size=8 from=b\n");
  scratch.write("t.warned.idle", "hblsim-traffic 1\nqp a port=0 peer-port=1\n");
  scratch.write("three.toml", "cards = 3\nswitch = false\ncables = ['0:0 = 1:0']\n");
  ok("mkdir provider; cp " + (build_dir() / "lib/libhbl.so.1").string() + " provider");
  for (const char* which : {"", ".warned"}) {
    ok(fmt::format("hblsim run --chip {0} --traffic t{1} --record rec{1}; [ -s rec{1} ]", chip,
                   which));
  }

  Table table{kKindsOfRun, kOfOneRun};
  for (Row row : kOfGaudis) {
    if (chip == "next") row.fates = "RRRR";
    table.rows.push_back(row);
  }
  table.rows.push_back({"--set cq_writer.backlog_entries=9", chip == "next" ? "NNNN" : "WWWW",
                        "grep -A1 backlog_entries r | grep -q ': 9'"});
  expect_column(table, kind);
}

std::string cell_name(const testing::TestParamInfo<OptionsOfOneRun::ParamType>& cell) {
  constexpr std::array kKinds{"programs", "traffic", "replay", "stress"};
  return std::get<0>(cell.param) + '_' + kKinds[std::get<1>(cell.param)];
}

const auto kEachKind = testing::Range<std::size_t>(0, 4);
INSTANTIATE_TEST_SUITE_P(Each, OptionsOfOneRun,
                         testing::Combine(testing::Values("gaudi2", "next"), kEachKind), cell_name);
INSTANTIATE_TEST_SUITE_P(Long, OptionsOfOneRun,
                         testing::Combine(testing::Values("gaudi3"), kEachKind), cell_name);

class OptionsOfCommand : public Options, public testing::WithParamInterface<std::string> {};

TEST_P(OptionsOfCommand, TakeEffectDrawANoteOrAreRefused) {
  scratch.write("gaudi3.toml", "chip = 'gaudi3'\n");
  scratch.write("m.csv",
                "command,value,unit\nhbl_perf write-lat --iters 1,2,us\n"
                "hbl_perf write-lat --iters 2,2,us\n");
  scratch.write("one_call", "ibv_devinfo -d hbl_0 -i 1 >> said; cat /proc/$$/fd/2 >> said");
  if (GetParam() == "sweep") ok("hblsim sweep -o swept --seeds 1-2 -- echo 7 us");
  if (GetParam() == "stress") ok("hblsim stress -o part short");
  const Table& table = kTables.at(GetParam());
  for (std::size_t column = 0; column < table.commands.size(); ++column)
    expect_column(table, column);
}

INSTANTIATE_TEST_SUITE_P(Each, OptionsOfCommand,
                         testing::Values("sweep", "failpoints", "calibrate", "params", "wiring",
                                         "doctor"),
                         [](const auto& test) { return test.param; });
INSTANTIATE_TEST_SUITE_P(Long, OptionsOfCommand, testing::Values("stress"),
                         [](const auto& test) { return test.param; });

TEST_F(Options, TheTablesHaveEveryOptionThatHelpLists) {
  const auto words_of = [&](const std::string& command) {
    std::istringstream text(ok(command));
    return std::set<std::string>(std::istream_iterator<std::string>(text), {});
  };
  const auto commands = words_of("hblsim --help | sed '1,/^S[a-zA-Z]*:/d' | grep -oE '^  [a-z]+'");
  EXPECT_EQ(commands.size(), 10U);
  for (const std::string& command : commands) {
    std::vector<Row> rows;
    if (kTables.contains(command)) rows = kTables.at(command).rows;
    if (command == "run" || command == "replay" || command == "stress") {
      for (const auto* more : {&kOfOneRun, &kOfGaudis})
        rows.insert(rows.end(), more->begin(), more->end());
    }
    std::set<std::string> tested{"--help"};
    for (const Row& row : rows) tested.insert(row.words.substr(0, row.words.find_first_of(" =")));
    const auto listed = words_of("hblsim " + command +
                                 " --help | sed -nE 's/^ {2,12}(-[a-z], *)?(-[-a-z]+).*/\\2/p'");
    EXPECT_TRUE(listed.contains("--help")) << command;
    EXPECT_THAT(listed, testing::IsSubsetOf(tested)) << command;
  }
}

}  // namespace
}  // namespace hblsim::test
