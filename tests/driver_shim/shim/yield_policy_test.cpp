#include "driver_shim/host/yield_policy.h"

#include <gmock/gmock.h>

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;

// The share of ten made-up seconds that goes in hand-offs by yield. The others take 20 us each.
double share_of_yields(WallClock::duration by_yield, int threads = 1) {
  constexpr WallClock::duration kTick = 4ms;
  YieldPolicy policy;
  WallClock::duration elapsed{0};
  WallClock::duration yielding{0};
  for (int slice = 0; elapsed < 10s; ++slice) {
    const WallClock::time_point coarse(1h + elapsed / kTick * kTick);
    const bool yields = policy.allows(1 + slice / 3 % threads, coarse);
    elapsed += yields ? by_yield : 20us;
    if (yields) yielding += by_yield;
  }
  return std::chrono::duration<double>(yielding) / elapsed;
}

TEST(YieldPolicy, YieldsOnACoreOfItsOwn) { EXPECT_GT(share_of_yields(15us), 0.99); }

TEST(YieldPolicy, LosesLittleToAJobThatWantsTheCore) {
  for (const auto slice : {700us, 3000us, 12'000us}) EXPECT_LT(share_of_yields(slice), 0.02);
}

TEST(YieldPolicy, YieldsWhileTwoThreadsAlternateButNotThree) {
  EXPECT_GT(share_of_yields(15us, 2), 0.99);
  EXPECT_EQ(share_of_yields(15us, 3), 0);
}

}  // namespace
}  // namespace hblsim::host
