// Registered memory is pinned: a region keeps its pages, whatever happens to their addresses.
#include <gmock/gmock.h>

#include <unistd.h>

#include <algorithm>
#include <functional>

#include "tests/support/command.h"

namespace hblsim::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// A case of remap_program. Its three pages hold 'a'. It prints what is read through the region, the
// same after a write of 'X', and what the program then sees.
struct Case {
  std::string name;
  std::string result;
  std::string warning;  // what the program is said to have done
};

const std::vector<Case> kCases{
    {"unchanged", "aaa XXX XXX", ""},
    {"failed-munmap", "aaa XXX XXX", ""},
    {"writable-again", "aaa XXX XXX", ""},
    {"lazy-free", "aaa XXX XXX", ""},
    {"shared-dontneed", "aaa XXX XXX", ""},
    {"fork", "aaa XXX XXX a XXX", ""},
    {"fork-shared", "aaa XXX XXX X XXX", ""},
    {"registered-anew", "aaa XXX XXX", ""},
    {"munmap", "aaa XXX 000", "unmapped"},
    {"raw-munmap", "aaa XXX 0XX", "unmapped"},
    {"no-access-then-munmap", "aaa XXX 000", "unmapped"},
    {"shared-munmap", "baa XXX XXX", "unmapped"},
    {"shmdt", "aaa XXX XXX 000", "unmapped"},
    {"mremap-smaller", "aaa XXX X00", "unmapped"},
    {"free", "aaa XXX 000", "unmapped"},
    {"brk", "aaa XXX X00", "unmapped"},
    {"registered-twice", "aaa XXX 000 XXa", "unmapped"},
    {"mmap-over", "aaa XXX X0X", "mapped over"},
    {"mremap-over", "aaa XXX 0XX", "mapped over"},
    {"mremap", "aaa XXX XXX", "moved"},
    {"realloc", "aaa XXX XXX", "moved"},
    {"dontneed", "aaa XXX X0X", "discarded"},
    {"private-file", "aaa XXX X0X", "discarded"},
    {"shared-remove", "aaa XXX X0X", "discarded"},
    {"read-only", "aaa XXX XXX", "protected"},
    {"shared-read-only", "aaa XXX XXX", "protected"},
};

// Runs the cases that `choose` picks in one program, checks their results, and returns its
// messages.
std::string run_cases(const std::string& command, const std::function<bool(const Case&)>& choose) {
  std::string names;
  std::string expected;
  for (const Case& one : kCases) {
    if (!choose(one)) continue;
    names += ' ' + one.name;
    expected += one.name + ": " + one.result + '\n';
  }
  const Outcome outcome = run(command + names);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, expected);
  return outcome.err;
}

// Containers often forbid io_uring.
bool linux_can_pin() { return run("remap_program linux unchanged").status == 0; }

TEST(PinningOnLinux, GivesTheResultsThatAreExpectedOfHblsim) {
  if (!linux_can_pin()) GTEST_SKIP() << "no io_uring";
  run_cases("remap_program linux", [](const Case&) { return true; });
}

struct Pinning : testing::TestWithParam<std::string> {
  static std::string command(const std::string& options = "") {
    return "hblsim run -q --chip " + GetParam() + ' ' + options + " -- remap_program verbs";
  }
  // `limit_bytes` is RLIMIT_MEMLOCK. Root must also give up CAP_IPC_LOCK.
  static Outcome run_limited(unsigned limit_bytes, const std::string& options,
                             const std::string& cases) {
    const std::string drop = geteuid() == 0 ? " setpriv --bounding-set -ipc_lock " : " ";
    return run("prlimit --memlock=" + std::to_string(limit_bytes) + drop + command(options) +
               cases);
  }
};

TEST_P(Pinning, CorrectProgramsDrawNoWarning) {
  EXPECT_EQ(run_cases(command("--strict"), [](const Case& one) { return one.warning.empty(); }),
            "");
}

TEST_P(Pinning, AStaleRegionKeepsItsPagesAndIsNamed) {
  for (const Case& stale : kCases) {
    if (stale.warning.empty()) continue;
    EXPECT_THAT(run_cases(command(), [&](const Case& one) { return &one == &stale; }),
                AllOf(ContainsRegex("stale registration: the NIC (reads|writes) 0x[0-9a-f]+ "
                                    "through (hbl_1 MR|accel1's mapping at) 0x"),
                      ContainsRegex("has " + stale.warning +
                                    " that memory at [^;]*remap_program.cpp:[0-9]+"),
                      ContainsRegex("registered by rank 0 .*(verbs|pinned_region).cpp:[0-9]+")))
        << stale.name;
  }
}

TEST_P(Pinning, RandomCallsGiveWhatLinuxGives) {
  if (!linux_can_pin()) GTEST_SKIP() << "no io_uring";
  const std::string expected = run("remap_program linux $(seq 10)").out;
  ASSERT_EQ(std::ranges::count(expected, '\n'), 10);
  EXPECT_EQ(run(command() + " $(seq 10)").out, expected);
}

// The program registers a buffer that touches 5 pages, and then 3 pages for each case.
TEST_P(Pinning, ARegistrationPastTheMemlockLimitDrawsANoteOrFails) {
  const std::string enforce = "--set driver.enforce_memlock=true";
  const Outcome within = run_limited(8 * 4096, enforce, " unchanged unchanged");
  EXPECT_EQ(within.status, 0);
  EXPECT_EQ(within.err, "");

  const Outcome noted = run_limited(7 * 4096, "--strict", " unchanged");
  EXPECT_EQ(noted.status, 0);
  EXPECT_THAT(noted.err, AllOf(HasSubstr("note:"),
                               HasSubstr("32768 bytes registered, and RLIMIT_MEMLOCK is 28672")));

  EXPECT_THAT(
      run_limited(7 * 4096, enforce, " unchanged").err,
      AllOf(HasSubstr("raise `ulimit -l`"), HasSubstr("ibv_reg_mr: Cannot allocate memory")));
  EXPECT_THAT(run_limited(0, enforce, " unchanged").err,
              HasSubstr("ibv_reg_mr: Operation not permitted"));
}

INSTANTIATE_TEST_SUITE_P(Chips, Pinning, testing::Values("gaudi2", "gaudi3", "next"),
                         [](const auto& chip) { return chip.param; });

}  // namespace
}  // namespace hblsim::test
