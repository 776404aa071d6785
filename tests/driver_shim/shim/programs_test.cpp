// Ordinary programs under `hblsim run`.
#include <csignal>
#include <sstream>

#include "tests/driver_shim/shim/programs.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::vector<std::string> cases_named(const std::string& prefix) {
  static const std::string listing = run("shim_guest").out;
  std::vector<std::string> names;
  std::istringstream lines(listing);
  for (std::string name; lines >> name;) {
    if (name.starts_with(prefix)) names.push_back(name);
  }
  return names;
}

std::string case_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

std::string without_time(const std::string& output) {
  return output.substr(0, output.find(" took "));
}

// An alike_* case prints the same natively, in lockstep, and in a process that never joins.
class Case : public Programs, public testing::WithParamInterface<std::string> {};

TEST_P(Case, PassesWithTheSameTimingsInEveryRun) {
  const std::string command = "shim_guest " + GetParam();
  const std::string simulated = pass_reproducibly("sim -- " + command).out;
  if (!GetParam().starts_with("alike_")) return;
  const std::string native = without_time(pass(command).out);
  EXPECT_EQ(without_time(simulated), native);
  EXPECT_EQ(without_time(pass("sim -- " + command + " outside").out), native);
}
INSTANTIATE_TEST_SUITE_P(AsOnLinux, Case, testing::ValuesIn(cases_named("alike_")), case_name);
INSTANTIATE_TEST_SUITE_P(Simulated, Case, testing::ValuesIn(cases_named("simulated_")), case_name);

class FastPath : public Case {};

TEST_P(FastPath, IsTakenAndChangesNothing) {
  const Finished fast = pass("sim --chip next -- verbs_guest " + GetParam());
  const Finished slow = pass("sim --chip next --no-fast-paths -- verbs_guest " + GetParam());
  EXPECT_THAT(fast.err, HasSubstr("fast path"));
  EXPECT_THAT(slow.err, Not(HasSubstr("fast path")));
  EXPECT_EQ(field(fast.report, "trace_hash"), field(slow.report, "trace_hash"));
}
INSTANTIATE_TEST_SUITE_P(Each, FastPath,
                         testing::Values("streamed_then_forked", "streamed_then_discarded",
                                         "streamed_then_moved", "streamed_then_deregistered",
                                         "spun_then_out_of_descriptors", "spun_then_faulted"),
                         case_name);

TEST_F(Programs, NoCaseIsLost) {
  EXPECT_EQ(cases_named("alike_").size(), 58U);
  EXPECT_EQ(cases_named("simulated_").size(), 12U);
}

TEST_F(Programs, AProcessMayJoinLate) {
  pass("sim -- shim_guest free_clocks_do_not_run_backwards_on_joining");
  pass_reproducibly("sim -- shim_guest free_thread_is_older_than_joining");
}

TEST_F(Programs, CpuTimeIsChargedForComputingButNotForSpinning) {
  const Finished result = pass(R"(
    for scale in 0.25 3; do
      sim --cpu-time $scale -- shim_guest helper_is_charged_for_computing $scale || exit
    done
    sim --cpu-time 1 -- shim_guest helper_is_not_charged_for_spinning)");
  EXPECT_EQ(field(result.report, "reproducible"), "false");
  EXPECT_THAT(result.report, HasSubstr("measured CPU time"));
  EXPECT_THAT(script("sim --cpu-time -1 -- true").err, HasSubstr("host.cpu_scale"));
}

TEST_F(Programs, AnAlarmOutlivesExec) {
  pass("shim_guest real_alarm_outlives_exec && sim -- shim_guest real_alarm_outlives_exec");
}

TEST_F(Programs, TheReportAndTheTimeoutCountASleepOfAYear) {
  const Finished result = pass("sim -- shim_guest helper_sleeps_for_a_year");
  EXPECT_NEAR(std::stod(field(result.report, "sim_time_ns")), 365 * 86400e9, 1e9);
  EXPECT_EQ(script("sim --timeout 1000s -- shim_guest helper_sleeps_for_a_year").status, 124);
}

TEST_F(Programs, ChildrenSeeTheCards) {
  EXPECT_EQ(
      pass("sim -- sh -c 'ls /dev/infiniband; cat /sys/class/infiniband_verbs/uverbs1/ibdev'").out,
      "uverbs0\nuverbs1\nhbl_1\n");
}

TEST_F(Programs, AddressesAreFixedAndThreadsPinned) {
  EXPECT_THAT(pass_reproducibly("sim -- shim_guest helper_prints_its_place", 1).out,
              HasSubstr("stack"));
  const Finished twice = pass(R"(
    core=$(taskset -cp $$ | grep -o '[0-9]*$')
    for i in 1 2; do sim --cpu $core -- shim_guest helper_prints_its_place >$i; done
    cmp 1 2 && cat 1)");
  EXPECT_THAT(twice.out, testing::ContainsRegex("Cpus_allowed_list:.[0-9]+\n"));
  pass(R"sh(sim --cpu none -- shim_guest helper_prints_its_place |
            grep -x "$(grep Cpus_allowed_list /proc/self/status)")sh");
}

TEST_F(Programs, ARunThatIsNotReproducibleSaysWhy) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sim -- shim_guest flawed_spin_that_counts", "was parked by force"},
      {"sim -- shim_guest flawed_open_of_a_fifo", "a call that the shim does not simulate"},
      {"sim -- shim_guest flawed_profiler", "a timer on CPU time"},
      {"sim -- shim_guest free_sleepers_move_to_the_simulated_clock", "waiting on the real clock"},
      {"(await ready out; sleep 0.2; echo) | sim -- shim_guest helper_awaits_input >out",
       "input from outside the run"},
      {"sim -- shim_guest tcp_server $PORT : sh -c 'sleep 1; shim_guest tcp_client $PORT'",
       "joined late"}};
  for (const auto& [command, reason] : cases) {
    const Finished result = pass(command);
    EXPECT_EQ(field(result.report, "reproducible"), "false") << command;
    EXPECT_THAT(result.report, HasSubstr(reason)) << command;
  }
}

TEST_F(Programs, AStopFromOutsideChangesNothing) {
  const std::string command =
      "sim -- shim_guest tcp_client $PORT : shim_guest helper_slow_server $PORT";
  const Finished stopped = pass_reproducibly(command + R"( >out 2>err &
    await pid err; program=$(cut -d' ' -f2 err)
    kill -STOP $program; sleep 0.3; kill -CONT $program; wait $! && cat out)",
                                             1);
  EXPECT_EQ(stopped.result(), pass(command).result());
}

TEST_F(Programs, PythonThreadsAndSubprocessesUseSimulatedTime) {
  scratch_.write("script", R"(
import os, subprocess, threading, time
os.open("/dev/accel/accel_controlD0", os.O_RDWR)
start = time.monotonic()
threads = [threading.Thread(target=time.sleep, args=(1000 * n,)) for n in range(4)]
for thread in threads: thread.start()
print(subprocess.check_output(["ls", "/dev/infiniband"], text=True).split())
for thread in threads: thread.join()
print(round(time.monotonic() - start))
)");
  EXPECT_EQ(pass_reproducibly("sim -- /usr/bin/python3 script").out,
            "['uverbs0', 'uverbs1']\n3000\n");
}

TEST_F(Programs, AStaticProgramGetsAMessage) {
  EXPECT_THAT(pass("sim -- static_guest").err, HasSubstr("is statically linked"));
}

using Ports = Programs;

TEST_F(Ports, AConnectWaitsForItsListener) {
  pass_reproducibly("sim -- shim_guest tcp_client $PORT : shim_guest tcp_slow_server $PORT");
  pass_reproducibly(
      "sim -- sh -c 'shim_guest tcp_client $PORT & shim_guest tcp_server $PORT; wait $!'");
}

TEST_F(Ports, ProgramsOutsideLockstepShareThem) {
  pass("sim -- shim_guest free_tcp_client $PORT : shim_guest tcp_slow_server $PORT");
  pass("sim -- shim_guest tcp_client $PORT : sh -c 'sleep 0.2; shim_guest free_tcp_server $PORT'");
  pass(
      "sim -- shim_guest free_tcp_client $PORT : sh -c 'sleep 0.2; shim_guest free_tcp_server "
      "$PORT'");
}

// At most moments one process of the server's script is just waking another.
TEST_F(Ports, AConnectOutwaitsAScriptOfManyShortSleeps) {
  pass(
      "sim -- shim_guest free_tcp_client $PORT : sh -c 'for i in $(seq 300); do sleep 0.001; done; "
      "shim_guest free_tcp_server $PORT'");
}

// Runs at once compete for the cores, so a client can get far ahead of its server's start.
TEST_F(Ports, AConnectOutwaitsARankThatIsStillStarting) {
  const Finished result = pass(R"(
    for job in 1 2 3 4 5 6; do
      for i in $(seq 10); do
        hblsim run -q -- shim_guest free_tcp_client $PORT : shim_guest tcp_slow_server $PORT \
          >/dev/null && echo connected
      done &
    done | grep -c connected)");
  EXPECT_EQ(result.out, "60\n");
}

TEST_F(Ports, AConnectIsRefusedOnceNoOtherProgramCanMove) {
  const Finished result = pass_reproducibly("sim -- shim_guest tcp_refused $PORT");
  EXPECT_LT(std::stod(field(result.report, "sim_time_ns")), 1e6);
  pass("sim -- shim_guest free_tcp_refused $PORT");
}

TEST_F(Ports, AnotherRunCannotReachThem) {
  pass(R"(
    hblsim run --log=process -- shim_guest tcp_server $PORT : shim_guest helper_waits >out 2>err &
    await pid out
    sim -- shim_guest tcp_refused $PORT &&
      sim -- shim_guest tcp_server $PORT : shim_guest tcp_client $PORT && ! grep exited err
    status=$?; kill $!; wait; exit $status)");
}

TEST_F(Ports, OneListenerServesIpv4AndIpv6) {
  const Finished result = script("sim -- shim_guest tcp_both_families $PORT");
  if (result.status == 77) GTEST_SKIP() << "this kernel has no IPv6";
  EXPECT_EQ(result.status, 0) << result.err;
}

using Endings = Programs;

TEST_F(Endings, AFailureStopsProgramsThatWouldWaitForEver) {
  for (const std::string other : {"shim_guest helper_waits", "shim_guest helper_waits polling",
                                  "shim_guest helper_waits deaf", "shim_guest tcp_server $PORT"}) {
    const Finished result = script("sim -- " + other + " : shim_guest helper_sleeps_and_exits");
    EXPECT_EQ(result.status, 7) << other;
    EXPECT_THAT(result.err, HasSubstr("rank 1 (shim_guest) exited with status 7; stopping"))
        << other;
  }
}

TEST_F(Endings, AWaitThatNothingCanEndTimesOut) {
  const Finished result = script("sim --timeout 100s -- shim_guest tcp_server $PORT");
  EXPECT_EQ(result.status, 124);
  EXPECT_THAT(result.err, HasSubstr("rank 0 (shim_guest) waits in accept"));
}

TEST_F(Endings, AStuckRunSaysWhatEachThreadWaitsFor) {
  const Finished result = script(R"(
    hblsim run --set host.stuck_after=300ms -- shim_guest tcp_server $PORT : shim_guest helper_waits 2>err &
    await 'waits in pause' err; kill $!; wait; cat err)");
  EXPECT_THAT(result.out, HasSubstr("nothing has moved"));
  EXPECT_THAT(result.out, HasSubstr("rank 0 (shim_guest) waits in accept"));
}

TEST_F(Endings, NothingIsLeftHoweverARunEnds) {
  struct Ending {
    std::string mode;
    std::string action;
    int status;
  };
  for (const Ending& ending :
       std::vector<Ending>{{"", "kill -TERM $simulator", 128 + SIGTERM},
                           {"handling", "kill -TERM $simulator", 42},
                           {"deaf", "kill -TERM $simulator", 128 + SIGTERM},
                           {"polling", "kill -KILL $simulator", 128 + SIGKILL},
                           {"", "kill -KILL $program", 128 + SIGKILL}}) {
    const Finished result = script(R"(
      rm -f out; mkdir -p tmp
      TMPDIR=$PWD/tmp hblsim run -- sh -c 'setsid sleep 1000 & echo stray $!; exec shim_guest helper_waits )" +
                                       ending.mode + R"(' >out &
      simulator=$!; await pid out; program=$(awk '/pid/ {print $2}' out)
      )" + ending.action + R"(
      wait $simulator; status=$?
      for pid in $(cut -d' ' -f2 out); do while [ -d /proc/$pid ]; do sleep 0.02; done; done
      until rmdir tmp 2>/dev/null; do sleep 0.02; done
      exit $status)",
                                   30);
    EXPECT_EQ(result.status, ending.status) << ending.mode << ending.action << result.err;
  }
}

TEST_F(Endings, AShellHasBackgroundJobsAndCtrlC) {
  const Finished result = pass(R"(
    { echo 'shim_guest tcp_server $PORT &'; echo 'sleep 0.2; shim_guest tcp_client $PORT; wait'
      await 'tcp_client took' out
      echo 'shim_guest helper_waits polling'; await 'pid [0-9]' out
      printf '\003'; await '\^C' out; sleep 0.2
      echo 'echo "status" $?; exit 3'
    } | script -qefc 'hblsim run -- bash --norc -i' /dev/null >out
    echo "shell $?"; cat out)");
  EXPECT_THAT(result.out, HasSubstr("tcp_server took"));
  EXPECT_THAT(result.out, HasSubstr("status 130"));
  EXPECT_THAT(result.out, HasSubstr("shell 3"));
}

TEST_F(Endings, CtrlCEndsARun) {
  EXPECT_EQ(script(R"({ await pid out; printf '\003'; await done out; } |
      script -qefc 'trap : INT; hblsim run -n 2 -- shim_guest helper_waits polling; s=$?; echo done; exit $s' /dev/null >out)")
                .status,
            128 + SIGINT);
}

using Traffic = Programs;

TEST_F(Traffic, FourThreadsGiveOneTraceInTenRunsSomeBesideACpuHog) {
  const Finished calm = pass_reproducibly("sim -- verbs_guest four_threads", 6);
  EXPECT_EQ(field(calm.report, "data_packets"), "400");  // 4 x 20 writes of 5 packets
  const Finished loaded = pass_reproducibly(R"(
    core=$(taskset -cp $$ | grep -o '[0-9]*$')
    taskset -c $core sh -c 'while :; do :; done' & trap 'kill $!' EXIT
    sim --cpu $core -- verbs_guest four_threads)",
                                            4);
  EXPECT_EQ(loaded.result(), calm.result());
}

TEST_F(Traffic, APeerKilledInMidTransferGivesAnErrorAndFreesItsCard) {
  EXPECT_THAT(pass_reproducibly("sim -- verbs_guest peer_is_killed").out,
              HasSubstr("the write ended with"));
}

TEST_F(Traffic, ASenderKilledInMidTransferDeliversNoWrongByte) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    pass("sim --chip " + chip + " -- verbs_guest sender_is_killed");
  }
}

TEST_F(Traffic, ACardIsFreeAfterItsProgramIsKilledInClose) {
  pass("sim -- verbs_guest killed_while_closing");
}

TEST_F(Traffic, WhatArrivedBeforeAFatalAlarmDrawsNoWarning) {
  EXPECT_THAT(pass("sim -- verbs_guest receiver_dies_of_an_alarm").err,
              Not(HasSubstr("freed or unmapped")));
}

TEST_F(Traffic, ATimeoutSaysWhatHoldsEachQp) {
  const Finished result = script("sim --fault link.drop=1 --timeout 5ms -- verbs_guest one_thread");
  EXPECT_EQ(result.status, 124);
  EXPECT_THAT(result.err, testing::ContainsRegex("qp [0-9]+ [^\n]* waits for"));
}

TEST_F(Traffic, TheLogNamesTheLibrariesThatLoaded) {
  const Finished result = pass("sim --log=ioctl -- verbs_guest one_thread");
  EXPECT_THAT(result.err, HasSubstr((build_dir() / "lib/libhbl.so").string()));
  EXPECT_THAT(result.err, HasSubstr("/libibverbs.so.1"));
}

std::string perftest(const std::string& command, const std::string& options = "") {
  return "set -o pipefail; sim " + options + " -- " + command + " -p $PORT -d hbl_0 : " + command +
         " -p $PORT -d hbl_1 127.0.0.1" + " | grep -v 'address:'";  // their PSNs are random
}

TEST_F(Traffic, PerftestPrintsTheSameFiguresInEveryRun) {
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_bw -n 200")).out, HasSubstr(" 65536      200 "));
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_lat -n 200")).out, HasSubstr(" 2       200 "));
}

TEST_F(Traffic, PerftestRunsEverySize) {
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_bw -a -n 5"), 1).out,
              HasSubstr(" 8388608    5 "));
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_lat -a -n 5"), 1).out, HasSubstr(" 8388608 5 "));
}

// A slow host keeps the number of messages in a simulated second small.
TEST_F(Traffic, PerftestStopsAtItsAlarm) {
  const std::string slow =
      R"(sim() { hblsim run --quiet --report report.json --set host.store=2ms "$@"; }; )";
  EXPECT_THAT(pass_reproducibly(slow + perftest("ib_write_bw -D 1")).out, HasSubstr(" 65536 "));
  EXPECT_THAT(pass_reproducibly(slow + perftest("ib_write_lat -D 1")).out,
              HasSubstr("tps average"));
}

using LongTraffic = Programs;

TEST_F(LongTraffic, PerftestRunsForAGivenTime) {
  // The alarms are what is tested here, and a long cable leaves less to simulate between them.
  const std::string slow = "--set link.internal_latency=100us";
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_bw -D 1 -t 2 -Q 1", slow), 2, 900).out,
              HasSubstr(" 65536 "));
  EXPECT_THAT(pass_reproducibly(perftest("ib_write_lat -D 1", slow), 2, 900).out,
              HasSubstr("tps average"));
}

using Debuggers = Programs;

TEST_F(Debuggers, SimulatedTimeStandsStillAtABreakpoint) {
  const Finished plain = pass("sim -- verbs_guest one_thread");
  const Finished debugged = pass(
      "sim -- gdb -nx -batch -ex 'tbreak await_completion' -ex run -ex 'shell sleep 0.5' -ex "
      "continue "
      "--args verbs_guest one_thread");
  EXPECT_THAT(debugged.out, HasSubstr("Temporary breakpoint 1, await_completion"));
  EXPECT_THAT(debugged.out, HasSubstr(plain.out));
  EXPECT_EQ(field(debugged.report, "trace_hash"), field(plain.report, "trace_hash"));
}

TEST_F(Debuggers, GdbStopsAtTheProgramsOwnFault) {
  EXPECT_THAT(script("sim -- gdb -nx -batch -ex run -ex bt --args verbs_guest crash").out,
              testing::ContainsRegex("#0 [^\n]*crash \\(\\)"));
}

TEST_F(Debuggers, ASpinnerGoesOnUnderGdb) {
  EXPECT_THAT(pass("sim -- gdb -nx -batch -ex run --args verbs_guest one_spinning_thread").out,
              HasSubstr("one_spinning_thread took"));
}

TEST_F(Debuggers, AddressSanitizerRunsAndFindsBugs) {
  EXPECT_EQ(pass("sim -- verbs_guest_asan four_threads").out,
            pass("sim -- verbs_guest four_threads").out);
  EXPECT_THAT(script("sim -- verbs_guest_asan overflow").err,
              HasSubstr("ERROR: AddressSanitizer: heap-"));
  EXPECT_THAT(script("sim -- verbs_guest_asan crash").err, HasSubstr("AddressSanitizer: SEGV"));
}

TEST_F(Debuggers, ValgrindRunsWithNoFalseReport) {
  const Finished plain = pass("sim -- verbs_guest one_thread");
  const Finished checked = pass("sim -- valgrind -q --error-exitcode=9 verbs_guest one_thread");
  EXPECT_EQ(checked.out, plain.out);
  EXPECT_THAT(checked.err, Not(HasSubstr("==")));
  EXPECT_THAT(checked.report, HasSubstr("runs under valgrind"));
}

TEST_F(Debuggers, ThreadsSignalsAndChildrenWorkUnderValgrind) {
  for (const std::string name : {"condition_variable", "masks", "system_and_popen"}) {
    pass("sim -- valgrind -q --error-exitcode=9 shim_guest alike_" + name);
  }
}

TEST_F(Debuggers, GdbNeedsNoOptionInAScript) {
  EXPECT_THAT(pass("sim -- sh -c 'gdb -nx -batch -ex run --args verbs_guest one_thread'").out,
              HasSubstr("one_thread took"));
}

}  // namespace
}  // namespace hblsim::test
