// Other people's programs, unmodified, on our provider; and ours on the vendor's.
#include <fnmatch.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <sstream>

#include "tests/examples/simulation.h"
#include "tests/provider/pyverbs.h"
#include "tests/support/refusal.h"

namespace hblsim::test {
namespace {

TEST(Devinfo, ShowsTwoCardsOf24PortsToAnyUser) {
  // A copy, because the build may be in a folder that another user cannot enter.
  const Scratch scratch;
  const std::string become =
      geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups " : "";
  const Outcome outcome =
      run("cd " + scratch / "" + " && mkdir bin && cp " + (build_dir() / "bin/hblsim").string() +
          " bin && cp -a " + (build_dir() / "lib").string() + " . && chmod -R a+rX . && " + become +
          "bin/hblsim run -- ibv_devinfo -v");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_LT(outcome.out.find("hca_id:\thbl_0"), outcome.out.find("hca_id:\thbl_1"));
  EXPECT_EQ(occurrences(outcome.out, "hca_id:"), 2);
  EXPECT_EQ(occurrences(outcome.out, "phys_port_cnt:\t\t\t24"), 2);
  EXPECT_EQ(occurrences(outcome.out, "PORT_ACTIVE (4)"), 48);
}

TEST(Loading, RefusesAnUnknownLibibverbsByName) {
  const std::map<std::string, std::string> cases{
      {"new_private_version", "IBVERBS_PRIVATE_70 with IBVERBS_1.18 is an unknown interface"},
      {"new_public_version", "IBVERBS_PRIVATE_65 with IBVERBS_1.19 is an unknown interface"}};
  for (const auto& entry : cases) {
    const std::string library = build_dir() / "tests" / entry.first / "libibverbs.so.1";
    const Outcome outcome = run("LD_PRELOAD=" + library + ":" +
                                (build_dir() / "lib/libhbl.so.1").string() + " /bin/true");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_CONTAINS(outcome.err, library + ": " + entry.second);
  }
}

TEST(StandardPath, ClosesCleanlyWhenItsFifoCannotBeDestroyed) {
  const Simulation result = simulate_cleanly(
      "--strict --fault verb.destroy_usr_fifo,nth=1 -- provider_test "
      "--gtest_filter=Standard.AFullQueueIsSentWithoutAnyPoll");
  EXPECT_CONTAINS(result.out, "PASSED  ] 1 test");
  EXPECT_CONTAINS(result.err, "injected");
}

// The client's table, by message size. Only the client of ib_write_bw measures.
using Table = std::map<double, std::vector<double>>;

Table perftest(const std::string& command, const std::string& chip = "gaudi2", int limit_s = 250) {
  const Scratch scratch;
  const Simulation result =
      simulate_cleanly("--chip " + chip + " -- " + command + " -d hbl_0 : sh -c 'exec " + command +
                           " -d hbl_1 127.0.0.1 >" + scratch / "client" + "'",
                       limit_s);
  EXPECT_CONTAINS(result.report, "\"reproducible\": true");
  Table table;
  std::istringstream lines(read_file(scratch / "client"));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::vector<double> row;
    for (double value = 0; words >> value;) row.push_back(value);
    if (row.size() >= 4) table[row[0]] = row;
  }
  return table;
}

constexpr std::size_t kAverageBandwidth = 3;
constexpr std::size_t kMessageRate = 4;
constexpr std::size_t kTypicalLatency = 4;

// perftest's buffers are in host memory, and it takes the port's MTU of 4096.
Simulation hbl_perf_alike(const std::string& chip, const std::string& options) {
  return simulate_cleanly("--chip " + chip + " -n 2 -- hbl_perf " + options +
                          " --memory host --mtu 4096");
}

TEST(Perftest, WriteBandwidthAgreesWithHblPerf) {
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    const double ours =
        hbl_perf_alike(chip, "write-bw --size 65536 --iters 1000").figure("\nbandwidth");
    const Table theirs = perftest("ib_write_bw -n 1000 --report_gbits", chip);
    EXPECT_NEAR(theirs.at(65536).at(kAverageBandwidth), ours, ours * 0.03) << chip;
  }
}

// Without -N, perftest reads the clock twice for each message, which limits the rate.
TEST(Perftest, MessageRateAgreesWithHblPerf) {
  const double ours = hbl_perf_alike("gaudi2", "write-bw --size 64 --iters 2000 --cq-interval 32")
                          .figure("message rate");
  EXPECT_NEAR(perftest("ib_write_bw -s 64 -n 2000 -Q 32 -t 255 -N").at(64).at(kMessageRate), ours,
              ours * 0.03);
}

TEST(Perftest, WriteLatencyAgreesWithHblPerf) {
  for (const std::string chip : {"gaudi2", "gaudi3"}) {
    const double ours = hbl_perf_alike(chip, "write-lat --size 2 --iters 200").figure("\nlatency");
    EXPECT_NEAR(perftest("ib_write_lat -n 200", chip).at(2).at(kTypicalLatency), ours, ours * 0.03)
        << chip;
  }
}

constexpr std::size_t kAllSizes = 23;  // 2 B to 8 MiB

TEST(Perftest, WriteBandwidthRunsAtEverySize) {
  EXPECT_EQ(perftest("ib_write_bw -a -n 5").size(), kAllSizes);
}

TEST(Perftest, WriteLatencyRunsAtEverySize) {
  EXPECT_EQ(perftest("ib_write_lat -a -n 5").size(), kAllSizes);
}

TEST(Perftest, GivesTheSameFiguresInEveryRun) {
  for (const std::string command : {"ib_write_bw -n 100", "ib_write_lat -n 100"}) {
    const Table first = perftest(command);
    EXPECT_EQ(first.size(), 1U) << command;
    EXPECT_EQ(perftest(command), first) << command;
  }
}

TEST(Perftest, RunsWithItsOtherOptions) {
  for (const std::string options :
       {"-s 4096 -q 4 -t 1024", "-s 4096 -b", "-s 4096 -l 10", "-s 4096 -i 9", "-s 1000 -m 256"}) {
    EXPECT_EQ(perftest("ib_write_bw -n 2000 " + options).size(), 1U) << options;
  }
}

TEST(LongPerftest, RunsForADuration) {
  // A port of 100 Gb/s, with 98 bytes of framing for every 4096.
  const double wire = 100.0 * 4096 / (4096 + 98);
  EXPECT_NEAR(
      perftest("ib_write_bw -D 1 --report_gbits", "gaudi2", 1500).at(65536).at(kAverageBandwidth),
      wire, wire * 0.01);
  const double ours = hbl_perf_alike("gaudi2", "write-lat --size 2").figure("\nlatency");
  EXPECT_NEAR(perftest("ib_write_lat -D 1", "gaudi2", 2000).at(2).at(2), ours, ours * 0.03);
}

std::string expected_outcome(const std::string& test) {
  static const std::string newer =
      pyverbs_release() == 44 ? "" : read_file(TEST_SOURCE_DIR "/pyverbs_exceptions_56.txt");
  std::istringstream lines(newer + read_file(TEST_SOURCE_DIR "/pyverbs_exceptions.txt"));
  std::string heading;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  ")) {
      heading = line.substr(0, line.find(':'));
    } else if (fnmatch(line.c_str() + 2, test.c_str(), 0) == 0 &&
               (heading != "skip unless root" || geteuid() != 0)) {
      return heading;
    }
  }
  return "pass";
}

TEST(Pyverbs, PassesAllButTheListedTests) {
  const PyverbsRun suite = run_pyverbs("");
  ASSERT_EQ(suite.tests.size(), pyverbs_test_count()) << suite.err;
  int passes = 0;
  for (const auto& [name, test] : suite.tests) {
    EXPECT_CONTAINS(expected_outcome(name), test.result) << name << test.log;
    passes += test.result == "pass" ? 1 : 0;
  }
  EXPECT_EQ(passes, geteuid() == 0 ? 42 : 39);
}

// These need the vendor's own builds, which the project does not hold.
class Vendor : public testing::Test {
 protected:
  void SetUp() override {
    const char* build = std::getenv("HBLSIM_VENDOR_RDMA_CORE");
    if (build == nullptr) GTEST_SKIP() << "HBLSIM_VENDOR_RDMA_CORE is not set";
    build_ = build;
    theirs_ = "--provider " + build_ + "/lib";
  }

  std::string build_;
  std::string theirs_;
};

TEST_F(Vendor, HbldvTestsPassOnBothProviders) {
  const Scratch scratch;
  for (const std::string& provider : {theirs_, std::string("--provider builtin")}) {
    const Outcome outcome = run(path_with_stub_rdma(scratch) + "hblsim run " + provider + " -- " +
                                build_ + "/bin/run_tests.py --dev hbl_0 test_hbldv");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_CONTAINS(outcome.err, "\nRan 9 tests");
    EXPECT_CONTAINS(outcome.err, "\nOK\n");  // a skip would be counted on this line
  }
}

TEST_F(Vendor, OurProviderPassesThePyverbsTestsThatTheirsDoes) {
  // Only their provider is taken, since Debian's pyverbs needs Debian's libibverbs.
  const Scratch folder;
  std::filesystem::copy_file(build_ + "/lib/libhbl.so.1", folder / "libhbl.so.1");
  std::filesystem::create_symlink("libhbl.so.1", folder / "libhbl-rdmav34.so");
  const PyverbsRun ours = run_pyverbs("");
  int passes = 0;
  for (const auto& [name, test] : run_pyverbs("--provider " + folder / "").tests) {
    if (test.result != "pass") continue;
    ++passes;
    EXPECT_EQ(ours.tests.at(name).result, "pass") << name;
  }
  EXPECT_GE(passes, 39);
}

TEST_F(Vendor, HblPerfGivesTheSameResultsOnTheirProvider) {
  for (const std::string command : {" -n 2 -- hbl_perf write-bw --size 1MiB --iters 20 --check",
                                    " -n 2 --chip gaudi3 -- hbl_perf write-lat --iters 100 --check",
                                    " -n 8 --topology server -- hbl_perf allreduce --size 1MiB"}) {
    const Simulation result = simulate_cleanly(theirs_ + command);
    EXPECT_CONTAINS(result.out, "data check passed");
    EXPECT_EQ(result.out, simulate_cleanly(command).out);
  }
}

}  // namespace
}  // namespace hblsim::test
