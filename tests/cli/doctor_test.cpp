#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/cli/shell.h"

namespace hblsim::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Doctor : public Shell {
 protected:
  struct Case {
    std::string command;
    std::string row;  // a pattern
    std::string remedy;
  };

  void expect(const std::vector<Case>& cases, int status) const {
    for (const Case& c : cases) {
      const Outcome outcome = sh(c.command);
      EXPECT_EQ(outcome.status, status) << c.command << '\n' << outcome.out << outcome.err;
      EXPECT_THAT(outcome.out, ContainsRegex(c.row + "[^\n]*\n +to fix it: [^\n]*" + c.remedy))
          << c.command;
      EXPECT_THAT(outcome.out, HasSubstr(status == 0 ? "can run here" : "cannot run here"));
    }
  }

  const std::string build = build_dir();
};

TEST_F(Doctor, PassesHereAndNamesWhatLoads) {
  const std::string checklist = ok("hblsim doctor");
  EXPECT_THAT(checklist, Not(HasSubstr("FAILED")));
  for (const char* row : {"ok +temporary folder", "ok +shared memory", "ok +shim +/",
                          "ok +libibverbs +/[^\n]*/libibverbs.so.1", "ok +transfer"}) {
    EXPECT_THAT(checklist, ContainsRegex(row));
  }
  ok("mkdir -p 'mine/lib' && cp " + build + "/lib/libhbl.so.1 mine/lib");
  EXPECT_THAT(ok("hblsim doctor --provider mine"),
              ContainsRegex("ok +provider +/[^\n]*/mine/lib/libhbl.so.1"));
}

TEST_F(Doctor, OnlyWarnsWhereARunStillWorks) {
  expect({{"refusing process_vm_readv hblsim doctor", "warning +DMA [^\n]*not permitted",
           "(SYS_PTRACE|ptrace_scope)"},
          {"refusing process_vm_writev hblsim doctor", "warning +DMA", "(seccomp|ptrace_scope)"},
          {"refusing personality hblsim doctor", "warning +fixed addresses", "allow personality"},
          {"refusing set_tsc hblsim doctor", "warning +rdtsc", "allow that call"},
          {"PATH=/none " + build + "/bin/hblsim doctor", "warning +gnuplot", "gnuplot-nox"}},
         0);
}

TEST_F(Doctor, FailsWhereTheMachineAllowsNoRun) {
  expect({{"refusing memfd_create hblsim doctor", "FAILED +shared memory", "allow memfd_create"},
          {"refusing process_vm_readv:kill hblsim doctor", "FAILED +DMA [^\n]*Bad system call", ""},
          {"refusing personality:kill hblsim doctor", "FAILED +fixed addresses", "personality"},
          {"TMPDIR=none hblsim doctor", "FAILED +temporary folder [^\n]*none", "set TMPDIR"}},
         125);
#if !HBLSIM_SANITIZE  // which needs far more itself
  expect({{"ulimit -v 8000000; hblsim doctor", "FAILED +transfer [^\n]*ulimit -v", ""}}, 125);
#endif
}

TEST_F(Doctor, FailsWithABrokenProviderFolder) {
  ok("mkdir empty junk dangling future; seq 1000 > junk/libhbl.so.1; ln -s gone "
     "dangling/libhbl.so.1"
     "; cp " +
     build + "/lib/libhbl.so.1 " + build + "/tests/new_private_version/libibverbs.so.1 future");
  const std::string doctor = "hblsim doctor --provider ";
  expect({{doctor + "absent", "FAILED +provider [^\n]*not a folder", "--provider"},
          {doctor + "empty", "FAILED +provider [^\n]*neither there", "--provider"},
          {doctor + "junk", "FAILED +provider [^\n]*invalid ELF header", "--provider"},
          {doctor + "dangling", "FAILED +provider", "--provider"},
          {doctor + "future", "FAILED +libibverbs [^\n]*future/libibverbs.so.1", "libibverbs1"}},
         125);
}

TEST_F(Doctor, AShimFromAnotherBuildIsRefused) {
  // The stamp is what differs between two builds' shims, whatever else does.
  ok("mkdir bin lib; cp " + build + "/bin/{hblsim,hbl_perf} bin; cp -P " + build +
     "/lib/libhbl* lib; bin/hblsim run -- true && "
     "sed -i 's/hblsim channel ./hblsim channel z/' lib/libhblsim_preload.so");
  expect_refusal("bin/hblsim run -- echo ran", "is from another build of hblsim");
  expect({{"bin/hblsim doctor", "FAILED +shim [^\n]*another build", "install hblsim again"},
          {"rm lib/libhblsim_preload.so; bin/hblsim doctor", "FAILED +shim [^\n]*missing", ""}},
         125);
}

using Seccomp = Shell;

TEST_F(Seccomp, RefusedDirectAccessGivesTheSameVerifiedRun) {
  for (const std::string program :
       {"write-bw --size 300KiB --iters 6 --qps 2 --memory host --check",
        "write-lat --size 64 --iters 20 --memory host --check"}) {
    const std::string run = "hblsim run --report r.json -n 2 -- hbl_perf " + program +
                            " && jq -c '[.trace_hash, .reproducible, .sim_time_ns]' r.json";
    const std::string direct = ok(run);
    EXPECT_THAT(direct, HasSubstr("data check passed"));
    for (const std::string calls : {"process_vm_readv,process_vm_writev", "process_vm_writev"}) {
      const Outcome slow = sh(fmt::format("refusing {} {}", calls, run));
      EXPECT_EQ(slow.status, 0) << slow.err;
      EXPECT_THAT(slow.err, HasSubstr("refuses direct access"));
      EXPECT_EQ(slow.out, direct) << calls;
    }
  }
}

TEST_F(Seccomp, ARunEndsWhereCloseRangeIsUnknown) {
  EXPECT_EQ(ok("refusing close_range hblsim run -- echo ran | cat", 60), "ran\n");
}

}  // namespace
}  // namespace hblsim::test
