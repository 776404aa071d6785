// A stalled engine slows a correct program down, but makes none of its calls fail.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/command.h"

namespace hblsim::test {
namespace {

using testing::HasSubstr;

TEST(Stalls, AQpConnectsAndWritesOnEveryChip) {
  for (const std::string chip : {"gaudi2", "gaudi3", "next"}) {
    for (const std::string stall : {"all=100%", "qp_context=100%,for=100us"}) {
      const Outcome outcome = run(fmt::format(
          "hblsim run -q --strict --chip {0} --fault stall.{1} -- {2}0 : {2}1 127.0.0.1", chip,
          stall, "ib_write_bw -n 5 -s 64 -x 0 -d hbl_"));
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
