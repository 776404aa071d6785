// Real programs under hblsim run and hblsim failpoints.
#include <gmock/gmock.h>

#include <cstdlib>
#include <map>

#include "tests/support/command.h"

namespace hblsim::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

TEST(RawProgram, WritesWithNoLibraryAndNoWarning) {
  const Outcome outcome = run("hblsim run --strict -q -- raw_program");
  EXPECT_EQ(outcome.status, 0);
  // Behind WQ arrays of 4 x 256 x (32 + 16) bytes.
  EXPECT_EQ(outcome.out, "raw bytes at 0xfff000010020c000, tag 0xcafe0000\n");
  EXPECT_EQ(outcome.err, "");
}

TEST(RawProgram, EachMistakeFailsAStrictRunAndNamesItsPlace) {
  for (const auto& [mistake, warning] : std::map<std::string, std::string>{
           {"changed", "send WQE 0 was changed after its doorbell"},
           {"sizes", "10 bytes on the wire, but its receive WQE says 1"},
           {"cq-index", "consumer index 2 is past the producer's 1"},
           {"in-flight", "unmapped under WQE 0 of hbl_0 port 1 QP 1"},
           {"leak", "leaked objects: 4"},
           {"leak-mapping", "1 never unmapped; the index page of hbl_0 port 1 CQ 2"},
           {"map-failed", "the address is MAP_FAILED"},
           {"unmap-twice", "the ring of hbl_0 port 1 CQ 2 was already unmapped"}}) {
    const Outcome outcome = run("hblsim run --strict -q -- raw_program " + mistake);
    EXPECT_EQ(outcome.status, 125) << mistake;
    EXPECT_THAT(outcome.err,
                AllOf(HasSubstr(warning), ContainsRegex("(raw_program.cpp|linux.h):[0-9]+")));
  }
}

// As Clang builds programs.
TEST(RawProgram, LinesAreFoundWithNoIndexOfAddresses) {
  const Scratch scratch;
  const Outcome outcome =
      run("objcopy -R .debug_aranges \"$(which raw_program)\" " + scratch / "p" +
          " && hblsim run -q -- " + scratch / "p" + " map-failed");
  EXPECT_THAT(outcome.err, ContainsRegex("raw_program.cpp:[0-9]+"));
}

TEST(RawProgram, StrictChangesNothingInTheRun) {
  const Scratch scratch;
  const auto hash = [&](const std::string& option) {
    return run("hblsim run " + option + " --report " + scratch / "r.json" +
               " -- raw_program >/dev/null && grep -e trace_hash -e sim_time " + scratch / "r.json")
        .out;
  };
  EXPECT_THAT(hash(""), AllOf(HasSubstr("trace_hash"), hash("--strict")));
}

TEST(RawProgram, MeetsTheChosenErrno) {
  const Outcome outcome = run("hblsim run --fault verb.modify_qp,nth=3,errno=EIO -- raw_program");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("RTR failed: Input/output error"));
  EXPECT_THAT(run("hblsim run --fault mmap,nth=999 -- raw_program").err,
              HasSubstr("was never injected: there were 12 such calls"));
}

TEST(Failpoints, FindsTheCrashesAndLeaksOfACarelessProgram) {
  const Outcome outcome = run("hblsim failpoints -- raw_program");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("crash: Segmentation fault"), HasSubstr("leaked objects"),
                    HasSubstr("--fault mmap,nth=1,errno=ENOMEM")));
}

TEST(Failpoints, FindsNothingInOurProvider) {
  const Outcome outcome = run("hblsim failpoints -- lifecycle");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              testing::MatchesRegex("failure points tried: [3-9][0-9]; findings: 0\n"));
}

TEST(Failpoints, RefusesACommandThatFailsOrUsesNoCard) {
  EXPECT_THAT(run("hblsim failpoints -- false").err, HasSubstr("must succeed with no fault"));
  EXPECT_THAT(run("hblsim failpoints -- true").err, HasSubstr("made no ioctl"));
  EXPECT_THAT(run("hblsim failpoints --errno EWHAT -- true").err, HasSubstr("no errno"));
}

TEST(Failpoints, FindsTheVendorProvidersMappingBugs) {
  if (std::getenv("HBLSIM_VENDOR_RDMA_CORE") == nullptr) GTEST_SKIP() << "no vendor build";
  const Outcome outcome = run("hblsim failpoints --provider $HBLSIM_VENDOR_RDMA_CORE -- lifecycle");
  EXPECT_EQ(outcome.status, 125);
  for (const char* finding : {"the address is MAP_FAILED",                               // P3
                              "never unmapped; the ring of hbl_0 port 1 CQ 2",           // P3
                              "never unmapped; the register page of hbl_0 port 1 CQ 3",  // P4
                              "CQ 2 is already unmapped",                                // P6
                              "was already unmapped",                                    // P6
                              "WQ of hbl_0 port 1 QP 1"}) {                              // P7
    EXPECT_THAT(outcome.out, HasSubstr(finding));
  }
}

}  // namespace
}  // namespace hblsim::test
