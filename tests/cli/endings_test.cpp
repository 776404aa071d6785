// What a command leaves behind, and what it can reach of another's. tests/shim has a run's own
// endings.
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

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
