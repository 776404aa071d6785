// Every output of every command: refused in time, with nothing lost.
#include <fmt/core.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Pairs = std::vector<std::array<std::string, 2>>;

// Each option of a run that writes, and a name that it takes.
const Pairs kOutputs{{"--report", "o.json"},    {"--html", "o.html"},        {"--wqes", "o.csv"},
                     {"--timeline", "o.trace"}, {"--pcap", "o.pcap"},        {"--record", "o.rec"},
                     {"--waves", "o.fst"},      {"--rtl-coverage", "o.dat"}, {"--vectors", "o"}};

class Output : public Shell {
 protected:
  Output() {
    scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=8KiB count=40\n");
    scratch.write("m.csv", "command,value,unit\nhbl_perf write-lat --iters 2,2.5,us\n");
    scratch.write("c.toml", "pcie.latency = 300\n");
    for (const auto& [option, name] : kOutputs) {
      if (option == "--vectors" || option == "--rtl-coverage") continue;
      scratch.write("old." + name, "precious");
      all_outputs += fmt::format(" {} old.{}", option, name);
    }
  }

  // Nor may it make, change or remove any file.
  void expect_harmless_refusal(const std::string& words, const std::string& cause,
                               int status = 125) const {
    const std::string listing = "find . -type f -exec cksum {} + -o -print | sort";
    const std::string before = ok(listing);
    const Outcome outcome = sh("hblsim " + words);
    EXPECT_EQ(outcome.status, status) << words;
    EXPECT_EQ(outcome.out, "") << words;
    EXPECT_CONTAINS(outcome.err, cause);
    EXPECT_EQ(ok(listing), before) << words;
  }

  std::string all_outputs;
};

TEST_F(Output, OneThatCannotBeWrittenStopsEveryKindOfRun) {
  ok("hblsim run --traffic t --record r");
  for (const auto& [option, name] : kOutputs) {
    const std::string outputs = fmt::format("{} --rtl mmu {} t/{}", all_outputs, option, name);
    for (const std::string& words : {"run" + outputs + " -- echo ran", "run --traffic t" + outputs,
                                     "replay r" + outputs, "stress t" + outputs}) {
      expect_harmless_refusal(words, "cannot write t/" + name + ": Not a directory");
    }
  }
  // Not even root can write in /proc.
  for (const std::string path : {".", "/proc/o", "absent/o", "''"}) {
    expect_harmless_refusal("run" + all_outputs + " --html " + path + " echo ran", "cannot write");
  }
}

TEST_F(Output, ALaterRefusalLeavesThemAsTheyWere) {
  const Pairs cases{{"--waves o.txt", "must end in .fst or .vcd"},
                    {"--waves-window 5", "--waves-window"},
                    {"--vectors v", "needs --rtl"},
                    {"--rtl-coverage o.dat", "needs --rtl"},
                    {"--rtl mmu=absent.so", "cannot load"},
                    {"--dump-at 5", "--dump-at"},
                    {"--fault link.drop=1,card=9", "cards 0 to 1"},
                    {"--log=nothing", "unknown"},
                    {"--provider absent", "no provider"}};
  for (const auto& [words, cause] : cases) {
    expect_harmless_refusal("run" + all_outputs + " " + words + " -- echo ran", cause);
  }
  expect_harmless_refusal("run" + all_outputs + " -- echo ran : ./absent", "cannot run", 127);
  expect_harmless_refusal("run" + all_outputs + " -- ./t", "cannot run", 126);
  expect_harmless_refusal("run" + all_outputs + " --traffic m.csv", "m.csv:1: ");
  expect_harmless_refusal("replay t" + all_outputs, "t");
  expect_refusal("TMPDIR=absent hblsim run" + all_outputs + " echo ran", "temporary folder");
  EXPECT_EQ(read_file(scratch / "old.o.json"), "precious");
}

TEST_F(Output, NoneMayNameAnInputOrAnotherOutput) {
  ok("hblsim run --traffic t --record r; cp /bin/echo app; echo 'cards = 2' > top;"
     "cp " +
     (build_dir() / "lib/cq_writer_coverage.so").string() +
     " p.so;"
     "ln c.toml hard; ln -s c.toml soft; ln -s new dangling; mkdir s; cp t s/junit.xml");
  for (const auto& output : kOutputs) {
    expect_harmless_refusal("run --config c.toml " + output[0] + " c.toml echo ran",
                            "--config and " + output[0] + " both name c.toml");
  }
  for (const char* words :
       {"run --config c.toml --report hard true", "run --config c.toml --pcap soft true",
        "run --report new --pcap dangling true", "run --wqes ./x --timeline s/../x true",
        "run --report app ./app", "run --topology top --record top true",
        "run --rtl cq_writer=p.so --html p.so true", "run --traffic t --pcap t",
        "replay r --record r", "stress t --report t", "stress -o s s/junit.xml",
        "calibrate m.csv -o ./m.csv"}) {
    expect_harmless_refusal(words, "both name");
  }
  ok("hblsim run --report /dev/null --pcap /dev/null true");
  ok("mkfifo pipe; jq .schema < pipe & hblsim run --report pipe true; wait $!");
}

TEST_F(Output, CommandsOfManyRunsCheckTheirsFirst) {
  ok("mkdir -p a/junit.xml b/coverage.csv c/results.csv c/points");
  const Pairs cases{{"stress -o t/out", "t/out"},
                    {"stress -o /proc", "cannot write /proc/junit.xml"},
                    {"stress -o a", "a/junit.xml is not a regular file"},
                    {"stress -o b --shard 1/2", "b/coverage.csv is not a regular file"},
                    {"sweep -o t/out --seeds 1 -- touch ran", "t/out"},
                    {"sweep -o c --seeds 1 -- touch ran", "c/results.csv is not a regular file"},
                    {"calibrate m.csv -o /proc/o.toml", "cannot write /proc/o.toml"},
                    {"calibrate m.csv -o a", "a is not a regular file"}};
  for (const auto& [words, cause] : cases) expect_harmless_refusal(words, cause);
  for (const auto& [option, name] : kOutputs) {
    if (option == "--rtl-coverage") continue;  // which is made for many runs
    const std::string output = fmt::format(" {} old.{}", option, name);
    expect_harmless_refusal("stress" + output, option + " needs one case that runs alone");
    expect_harmless_refusal("failpoints" + output + " -- touch ran", "takes no " + option);
    expect_harmless_refusal("sweep --seeds 1-2" + output + " -- touch ran",
                            option == "--report" ? "takes no --report" : "several points");
  }
}

TEST_F(Output, AFullDeviceFailsTheCommand) {
  ok("hblsim run --traffic t --report r.json");
  for (const char* words :
       {"run --traffic t --report", "run --traffic t --html", "run --traffic t --wqes",
        "run --traffic t --timeline", "run --traffic t --pcap", "run --traffic t --record",
        "params >", "--help >", "--version >", "stress --seeds 1 --print >", "doctor >",
        "compare r.json r.json >", "calibrate --fit pcie.latency m.csv >"}) {
    expect_refusal(std::string("hblsim ") + words + " /dev/full", "No space left");
  }
}

TEST_F(Output, AReportOutlivesStandardError) {
  const std::string command =
      "set -o pipefail; rm -f r.json; mkdir -p tmp; TMPDIR=tmp hblsim run --log --report r.json -n "
      "2 "
      "-- hbl_perf write-lat --iters 500 ";
  const std::vector<std::pair<std::string, int>> cases{
      {"2> /dev/full", 125}, {"2>&-", 0}, {"2>&1 | head -1", 141}};
  for (const auto& [redirection, status] : cases) {
    EXPECT_EQ(sh(command + redirection).status, status) << redirection;
    EXPECT_EQ(ok("jq .schema r.json; ls tmp"), "1\n") << redirection;
  }
  EXPECT_EQ(sh("hblsim run --chpi 2> /dev/full").status, 125);
}

TEST_F(Output, AFullDiskFailsTheCommand) {
  const std::string mount = "mount -t tmpfs -o size=1m none disk";
  ok("mkdir disk");
  std::string unshare = "unshare -m ";
  if (sh(unshare + mount).status != 0) unshare = "unshare -rm ";
  if (sh(unshare + mount).status != 0) GTEST_SKIP() << "this user cannot mount a tmpfs";

  scratch.write("fill", "cat /dev/zero >> disk/filler 2> /dev/null; true");
  scratch.write("late", "sh fill; exec hbl_perf write-bw --size 8KiB --iters 40 > /dev/null");
  const auto expect_failure = [&](const std::string& script) {
    scratch.write("script", mount + " && " + script);
    const Outcome outcome = sh(unshare + "sh script");
    EXPECT_EQ(outcome.status, 125) << script << '\n' << outcome.err;
    EXPECT_TRUE(outcome.err.find("No space left") != std::string::npos ||
                outcome.err.find("is the disk full?") != std::string::npos)
        << script << '\n'
        << outcome.err;
    EXPECT_EQ(outcome.out, "") << script;
  };
  // From the start.
  for (const char* command : {"hblsim run --report disk/o echo ran", "hblsim stress -o disk/o",
                              "TMPDIR=disk hblsim stress", "hblsim calibrate m.csv -o disk/o",
                              "hblsim sweep -o disk/o --seeds 1 -- true"}) {
    expect_failure(std::string("sh fill && ") + command);
  }
  // In the middle of the run.
  for (const char* output : {"--report disk/o", "--waves disk/o.fst", "--waves disk/o.vcd",
                             "--rtl cq_writer --vectors disk/o"}) {
    expect_failure(std::string("hblsim run -n 2 ") + output + " -- sh late");
  }
  expect_failure("hblsim sweep -o disk/o --seeds 1 -n 2 -- sh late");
}

}  // namespace
}  // namespace hblsim::test
