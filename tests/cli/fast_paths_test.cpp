// Neither the fast paths nor --no-payload may change a simulated time.
#include <fmt/core.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

class SameTimes : public Shell {
 protected:
  // The output and the whole report, but for the wall time and perftest's random PSNs.
  std::string result_of(std::string command, const std::string& option) const {
    command.insert(command.find(' '), " --report r " + option);
    // Some work of a stress seed fails on purpose.
    const std::string succeeded =
        command.ends_with("--traffic seed") ? "true" : ".exit_status == 0";
    return ok("rm -f r; hblsim " + command + " | grep -v PSN; jq -e 'select(" + succeeded +
              " and .trace_hash) | del(.wall_time_s)' r");
  }
  void expect_no_change(const std::string& option, const std::string& command) const {
    EXPECT_EQ(result_of(command, option), result_of(command, "")) << command;
  }
};

class SameTimesOn : public SameTimes, public testing::WithParamInterface<std::string> {
 protected:
  void print_seed(unsigned seed) const {
    ok(fmt::format("hblsim stress --chip {} --seeds {} --print > seed", GetParam(), seed));
  }
};

TEST_P(SameTimesOn, StressSeedsWithoutFastPaths) {
  for (unsigned seed = 1; seed <= 15; ++seed) {
    print_seed(seed);
    expect_no_change("--no-fast-paths", "stress seed");
  }
}

TEST_P(SameTimesOn, StressSeedsWithoutPayload) {
  for (unsigned seed = 1; seed <= 15; ++seed) {
    print_seed(seed);
    ok("sed -i '/wqe\\[/d' seed");
    expect_no_change("--no-payload", "run --traffic seed");
  }
}

TEST_P(SameTimesOn, StressSeedsGiveTheSameCapture) {
  for (unsigned seed = 1; seed <= 5; ++seed) {
    print_seed(seed);
    ok("hblsim run --traffic seed --pcap fast; hblsim run --traffic seed --pcap slow "
       "--no-fast-paths; cmp fast slow && rm fast slow");
  }
}

// Each is long enough for its hot instructions to be patched, and its host buffers to be shared.
TEST_P(SameTimesOn, ProgramsWithoutFastPaths) {
  for (const char* program :
       {"hbl_perf write-bw --size 8KiB --iters 500 --check",
        "hbl_perf write-bw --size 256KiB --iters 60 --memory host --check",
        "hbl_perf write-lat --iters 300 --check", "hbl_perf allreduce --size 1MiB --iters 2"}) {
    expect_no_change("--no-fast-paths",
                     fmt::format("run --chip {} -n 2 -- {}", GetParam(), program));
  }
}

TEST_P(SameTimesOn, AWorkloadWithoutEither) {
  scratch.write("w.csv",
                "name,type,src,dst,ranks,size\nsum,allreduce,,,0-15,1MiB\ncopy,flow,3,11,,3MB\n");
  const std::string command =
      "run --servers 2 --fabric leaf-spine --workload w.csv --chip " + GetParam();
  expect_no_change("--no-fast-paths", command);
  expect_no_change("--no-payload", command);
}

INSTANTIATE_TEST_SUITE_P(Each, SameTimesOn, testing::Values("gaudi2", "gaudi3", "next"),
                         [](const auto& test) { return test.param; });

TEST_F(SameTimes, PerftestWithoutFastPaths) {
  for (const char* program : {"ib_write_lat -n 300", "ib_write_bw -n 300", "ib_send_lat -n 300"}) {
    expect_no_change(
        "--no-fast-paths",
        fmt::format("run --chip next -- {0} -d hbl_0 : {0} -d hbl_1 127.0.0.1", program));
  }
}

// The patch makes a read of the write, and so of a buffer that is otherwise only written.
TEST_F(SameTimes, APatchedLineGivesTheSameCapture) {
  scratch.write("t", "hblsim-traffic 1\nchip next\nqp a\nwrite a size=64 swqe[0:7]=4\n");
  ok("hblsim run --traffic t --pcap fast && hblsim run --traffic t --pcap slow --no-fast-paths && "
     "cmp fast slow");
}

TEST_F(SameTimes, RtlBlocksWithoutEither) {
  scratch.write("t",
                "hblsim-traffic 1\nqp a\nwrite a size=1MiB count=4 from=device to=device\n"
                "qp b count=8\nwrite b size=256 count=100 every=2us poisson\n");
  const std::string command = "run --rtl all --traffic t";
  expect_no_change("--no-fast-paths", command);
  expect_no_change("--no-payload", command);
}

using NoPayload = Shell;

TEST_F(NoPayload, IsRefusedWhereTheBytesAreNeeded) {
  scratch.write("t", "hblsim-traffic 1\nqp a\nwrite a size=64\n");
  scratch.write("patched", "hblsim-traffic 1\nqp a\nwrite a size=64 swqe[30]=0\n");
  const std::string traffic = "hblsim run --no-payload --traffic ";
  expect_refusal(traffic + "t --pcap p", "--pcap writes the bytes");
  expect_refusal(traffic + "t --record r", "--record writes the bytes");
  expect_refusal(traffic + "t --rtl port", "in RTL carries the bytes");
  expect_refusal(traffic + "patched", "patched:3: --no-payload cannot go with swqe[..]");
  expect_refusal("hblsim stress --no-payload t", "stress checks the bytes");
  expect_refusal("hblsim stress --no-payload --seeds 1", "--no-payload");
  expect_refusal("hblsim run --no-payload -- true", "programs, stress and replay read them");
}

// 256 MiB at each end would show.
TEST_F(NoPayload, TakesNoMemoryForTheBytes) {
  scratch.write("t",
                "hblsim-traffic 1\nbuffer from card=0 size=256MiB\nbuffer to card=1 size=256MiB\n"
                "qp a\nwrite a from=from to=to size=256MiB\n");
  const std::string kib = ok(
      "python3 -c \"import os, resource; assert os.system('hblsim run --no-payload --traffic t') "
      "== 0; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)\"");
  EXPECT_LT(std::stol(kib), (HBLSIM_SANITIZE ? 450 : 100) << 10);
}

}  // namespace
}  // namespace hblsim::test
