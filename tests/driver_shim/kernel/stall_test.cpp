// A stalled engine slows a correct program down, but makes none of its calls fail.
#include <gmock/gmock.h>

#include "tests/support/command.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

TEST(Stalls, AQpConnectsAndWritesOnEveryChip) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    for (const std::string stall : {"all=100%", "qp_context=100%,for=100us"}) {
      const std::string program = " ib_write_bw -n 5 -s 64 -x 0 -d hbl_";
      const Outcome outcome = run("hblsim run -q --strict --chip " + chip + " --fault stall." +
                                  stall + " --" + program + "0 :" + program + "1 127.0.0.1");
      EXPECT_EQ(outcome.status, 0) << chip << ' ' << stall << '\n' << outcome.err;
    }
  }
}

TEST(Stalls, AQpOfNextGoesThroughErrorResetAndDrain) {
  const Outcome outcome =
      run("hblsim run -q --chip next --fault stall.doorbell_fifo=100%,for=5us"
          " --fault stall.qp_context=100%,for=5us -- next_verbs_test"
          " --gtest_filter=*AnErrorFlushes*:*AResetDrops*:*ADrainedQueue*:*CanReturnToRts");
  EXPECT_THAT(outcome.out, HasSubstr("[  PASSED  ] 4 tests")) << outcome.err;
}

}  // namespace
}  // namespace hblsim::test
