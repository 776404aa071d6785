// What release 0.1 stored still opens, whole.
#include "tests/compat/old_release.h"

namespace hblsim::test {
namespace {

using StoredBy01 = OldRelease;

TEST_F(StoredBy01, ARecordingGivesItsCompletionsAndData) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    const std::string log = ok("hblsim replay " + chip + ".rec --log=cqe 2>&1 | tee replay.log");
    EXPECT_TRUE(log.find("has the recorded trace_hash") != std::string::npos ||
                log.find("wrote the same data to the same host addresses") != std::string::npos)
        << log;
    const std::string completions = "sed -n 's/.* cqe: .*: cq /cq /p' ";
    EXPECT_EQ(ok(completions + "replay.log"), ok(completions + chip + ".cqes"));
  }
}

TEST_F(StoredBy01, ASweepMerges) {
  ok("hblsim sweep --out merged --merge sweep");
  EXPECT_EQ(read_file(scratch / "merged/results.csv"), read_file(scratch / "sweep/results.csv"));
}

}  // namespace
}  // namespace hblsim::test
