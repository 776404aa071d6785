#include "driver_shim/host/tsc_mode.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "driver_shim/host/posix.h"

namespace hblsim::host {
namespace {

bool rdtsc_faults() {
  int mode = 0;
  prctl(PR_GET_TSC, &mode);
  return mode == PR_TSC_SIGSEGV;
}

TEST(TscMode, OutlastsTheWallClockButNotItsOwner) {
  {
    TscMode mode;
    mode.match();
    const auto roughly = WallClock::now();
    EXPECT_LE(roughly, WallClock::exactly_now());
    EXPECT_TRUE(rdtsc_faults());
  }
  EXPECT_FALSE(rdtsc_faults());
}

TEST(TscMode, AStrayRdtscStillWorks) {
  TscMode mode;
  for (int round = 0; round < 2; ++round) {
    mode.match();
    EXPECT_TRUE(rdtsc_faults());
    EXPECT_NE(__builtin_ia32_rdtsc(), 0);
    EXPECT_FALSE(rdtsc_faults());
  }
}

TEST(TscMode, OtherFaultsMeetTheEarlierHandler) {
  const auto fault = [](bool sent) {
    std::signal(SIGSEGV, [](int) { _exit(7); });
    TscMode mode;
    mode.match();
    void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sent) {
      raise(SIGSEGV);
    } else {
      *static_cast<volatile char*>(page) = 1;
    }
  };
  EXPECT_EXIT(fault(false), testing::ExitedWithCode(7), "");
  EXPECT_EXIT(fault(true), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace hblsim::host
