// What a command leaves behind, and what it can reach of another's. tests/shim has a run's own
// endings.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "cli/messages.h"
#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using Cleanup = Shell;

TEST_F(Cleanup, NoProcessOrTemporaryFileOutlivesACommand) {
  const std::string endless = "hbl_perf write-bw --size 64 --iters 100000000";
  scratch.write("m.csv", "command,value,unit\n" + endless + ",10,Gb/s");
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=64MiB count=100000\n");
  const std::string programs_run = "[ -n \"$(compgen -G 'tmp/*/*/sys')\" ]";
  const std::vector<std::array<std::string, 2>> commands{
      {"sweep -j 2 --seeds 1-9 -n 2 -- " + endless, programs_run},
      {"calibrate m.csv", programs_run},
      {"failpoints -n 2 -- " + endless, programs_run},
      {"stress -j 2 --seeds 1-100000", "[ -n \"$(compgen -G 'tmp/*/*/*.out')\" ]"},
      {"run --traffic t --waves waves/w.vcd",
       "[ -e waves/w.vcd ] && ls -l /proc/$!/fd | grep -q 'vcd.part (deleted)'"}};
  // A terminal sends Ctrl-C to the whole group.
  const std::vector<std::pair<std::string, int>> endings{
      {"-INT -- -$!", SIGINT}, {"-TERM $!", SIGTERM}, {"-KILL $!", SIGKILL}};
  for (const auto& [command, started] : commands) {
    for (const auto& [kill, signal] : endings) {
      // Each descendant inherits the lock, so it is free once they have all gone.
      constexpr std::string_view kScript = R"(
        mkdir -p tmp waves; export TMPDIR=$PWD/tmp; set -m
        exec 9> lock; flock 9; hblsim {} & exec 9>&-
        until {}; do sleep 0.02; done
        kill {}; wait $!; status=$?
        flock lock hblsim run -- true
        until rmdir tmp 2> /dev/null; do sleep 0.02; done
        rm -f waves/w.vcd; ls -A waves; exit $status)";
      const Outcome outcome = sh(fmt::format(kScript, command, started, kill), 60);
      EXPECT_EQ(outcome.status, 128 + signal) << command << ", " << kill << '\n' << outcome.err;
      EXPECT_EQ(outcome.out, "") << command << ", " << kill;
    }
  }
}

TEST_F(Cleanup, AFolderThatWasNeverFilledGoesOnceItIsOld) {
  ok("mkdir -p tmp/hblsim-run-{aaaaaa,bbbbbb,cccccc/theirs}; "
     "touch -d yesterday tmp/hblsim-run-{aaaaaa,cccccc}");
  EXPECT_EQ(ok("TMPDIR=tmp hblsim run -- true; ls tmp"), "hblsim-run-bbbbbb\nhblsim-run-cccccc\n");
}

class Ending : public Shell {
 protected:
  Ending() {
    scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=8KiB count=40\n");
    scratch.write("long", "hblsim-traffic 1\nqp a\nwrite a size=1KiB count=1000\n");
  }
};

TEST_F(Ending, ASignalLeavesEveryFileWhole) {
  ok("hblsim run --traffic long --record long.rec; mkfifo pipe");
  // The capture's reader holds the run in its middle until the signal has been sent.
  constexpr std::string_view kScript = R"(
    set -m; hblsim {} --report r.json --html r.html --record r.rec --timeline t.json \
      --wqes w.csv --waves w.vcd --pcap pipe &
    exec 9< pipe; head -c 300000 <&9 > /dev/null; kill -{} $!; cat <&9 > /dev/null; wait $!)";
  const std::vector<std::pair<const char*, int>> cases{{"run --traffic long", SIGINT},
                                                       {"run --traffic long", SIGHUP},
                                                       {"replay long.rec", SIGTERM},
                                                       {"stress long", SIGTERM}};
  for (const auto& [command, signal] : cases) {
    SCOPED_TRACE(fmt::format("{}, signal {}", command, signal));
    const Outcome outcome = sh(fmt::format(kScript, command, signal));
    EXPECT_EQ(outcome.status, 128 + signal) << outcome.err;
    EXPECT_CONTAINS(outcome.err, "hblsim: interrupted\n");
    EXPECT_EQ(ok("jq -c '[.exit_status, .reproducible, .cqes > 100 and .cqes < 1000]' r.json"),
              fmt::format("[{},false,true]\n", 128 + signal));
    ok("tail -1 r.html | grep -q '</script>' && jq -e '.traceEvents[100]' t.json && "
       "[ $(wc -l < w.csv) -gt 100 ] && grep -q enddefinitions w.vcd");
    EXPECT_CONTAINS(ok("hblsim replay r.rec 2>&1"),
                    "has the recorded trace_hash, " + ok("jq -r .trace_hash r.json"));
  }
}

TEST_F(Ending, ALaterSignalEndsARunThatCannotWrite) {
  EXPECT_EQ(sh("mkfifo pipe; hblsim run --traffic long --pcap pipe & exec 9< pipe; head -c 1 <&9;"
               "while kill $! 2> /dev/null; do sleep 0.2; done; wait $!")
                .status,
            128 + SIGTERM);
}

TEST_F(Ending, TheReportsTellOfAnOutputThatFailed) {
  ok("hblsim run --traffic t --record t.rec");
  const std::vector<std::string> outputs{"pcap", "record", "wqes", "timeline", "html", "report"};
  for (const std::string command : {"run --traffic t", "replay t.rec", "stress t"}) {
    for (const std::string& full : outputs) {
      std::string words = command;
      for (const auto& name : outputs)
        words += " --" + name + (name == full ? " /dev/full" : ' ' + name);
      expect_refusal("hblsim " + words, "cannot write /dev/full: No space left");
      for (const std::string name : {"html", "report"}) {
        if (name != full) ok("grep -q '\"exit_status\": 125' " + name);
      }
      if (full != "timeline") ok("tail -1 timeline | grep -q ']}$'");
      if (full != "record") ok("hblsim replay record");
    }
  }
  expect_refusal("hblsim run --report r.json --pcap /dev/full -- true", "No space left");
  EXPECT_EQ(ok("jq .exit_status r.json"), "125\n");
  EXPECT_EQ(sh("hblsim run --traffic t --report r.json 2> /dev/full").status, 125);
  EXPECT_EQ(ok("jq .exit_status r.json"), "125\n");
}

TEST_F(Ending, VectorsNeedNoDescriptorForEachFile) {
  std::string traffic = "hblsim-traffic 1\n";
  for (int port = 0; port < 8; ++port) {
    traffic += fmt::format("qp q{0} port={0}\nwrite q{0} size=64\n", port);
  }
  scratch.write("wide", traffic);
  ok("ulimit -n 32; hblsim run --rtl all --vectors v --traffic wide");
  EXPECT_GT(std::stoi(ok("find v -name '*.hex' -size +0 | wc -l")), 8 * 4 * 3);
}

TEST(Messages, NeverHoldALibrarysText) {
  const auto message = [](const auto& action) {
    try {
      action();
    } catch (...) {
      return cli::explain(std::current_exception());
    }
    return std::string();
  };
  EXPECT_THAT(message([] { return std::map<int, int>().at(1); }),
              testing::StartsWith("an internal check failed; this is a bug in hblsim"));
  EXPECT_THAT(message([] { return std::optional<int>().value(); }),
              testing::StartsWith("an internal"));
  EXPECT_THAT(message([] { throw std::bad_alloc(); }), testing::StartsWith("out of memory"));
  EXPECT_THAT(message([] { std::string().resize(-1); }), testing::StartsWith("out of memory"));
  EXPECT_EQ(message([] { return std::filesystem::file_size("/absent"); }),
            "cannot use /absent: No such file or directory");
}

TEST_F(Ending, ARunThatIsOutOfMemorySaysSo) {
  if (HBLSIM_SANITIZE) GTEST_SKIP() << "the sanitizer needs more address space than the limit";
  // The first buffer is filled before the run, and the second as the model writes to it.
  std::string spread;
  for (int mib = 0; mib < 1000; ++mib)
    spread += fmt::format("write a size=1MiB to=host+{}MiB\n", mib);
  for (const std::string& lines : {std::string("write a size=1GiB"), spread}) {
    scratch.write("large", fmt::format("hblsim-traffic 1\nqp a\n{}\n", lines));
    expect_refusal("ulimit -v 300000; hblsim run --traffic large --report r.json",
                   "hblsim: out of memory");
    EXPECT_EQ(ok("jq .exit_status r.json"), "125\n");
  }
}

class Privacy : public Shell {
 protected:
  // Runs `script` inside a run, with $channel and $folder set.
  std::string inside(const std::string& script) const {
    scratch.write(
        "script",
        "IFS=: read pid fd _ <<< $HBLSIM_CHANNEL; channel=/proc/$((0x$pid))/fd/$((0x$fd));"
        "folder=$(echo tmp/*)\n" +
            script);
    return ok("umask 0; mkdir -p tmp; chmod 755 .; TMPDIR=tmp hblsim run -- bash script");
  }
};

TEST_F(Privacy, OnlyTheUserHasRightsToTheChannelAndTheFolder) {
  EXPECT_EQ(inside("stat -Lc %a $channel ${channel%/*} $folder"), "600\n500\n700\n");
}

TEST_F(Privacy, AnotherUserCanOpenNothingOfARun) {
  if (sh("setpriv --reuid 65534 true").status != 0 || geteuid() != 0) {
    GTEST_SKIP() << "only root can be another user";
  }
  EXPECT_EQ(inside(R"(
    echo > tmp/public
    for path in tmp/public $channel $folder/hblsim-tree/sys ${channel%/*}/0; do
      [ -e $path ] || echo "no $path"
      env -i setpriv --reuid 65534 --regid 65534 --clear-groups sh -c ": < $path" 2>&1 |
        grep -c 'Permission denied'
    done)"),
            "0\n1\n1\n1\n");
}

TEST_F(Privacy, AProgramCannotJoinWithAnotherRunsToken) {
  EXPECT_EQ(inside(R"(
    ibv_devices | grep -c hbl_
    HBLSIM_CHANNEL=${HBLSIM_CHANNEL%:*}:0000000000000000 ibv_devices 2>&1 |
      grep -o -e hbl_ -e 'will see no cards')"),
            "2\nwill see no cards\n");
}

TEST_F(Privacy, RunsAtOnceGiveTheResultOfOneAloneThoughAnotherIsKilled) {
  EXPECT_EQ(ok(R"(
    mkdir tmp; export TMPDIR=$PWD/tmp
    run() {
      hblsim run --report $1.json --fault link.drop=1% -n 2 -- \
        hbl_perf write-bw --size 64KiB --iters 300 --memory host --qp-timeout 7 --check > $1.out &&
        jq -c '[.trace_hash, .reproducible]' $1.json >> $1.out
    }
    run 0
    hblsim run -n 2 -- hbl_perf write-bw --iters 100000000 > /dev/null & victim=$!
    until [ -d tmp/*/*/sys ]; do sleep 0.02; done
    run 1 & run 2 & run 3 &
    until [ -e 3.json ]; do sleep 0.01; done
    kill -KILL $victim; wait
    for i in 1 2 3; do cmp 0.out $i.out && grep -c -e 'check passed' -e ',true]' $i.out; done)"),
            "2\n2\n2\n");
}

}  // namespace
}  // namespace hblsim::test
