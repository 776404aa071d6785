// The compute node's queries about the card's clocks, use and history.
#include <gmock/gmock.h>

#include "sim/core/timed_event.h"
#include "tests/driver_shim/kernel/rig.h"

namespace hblsim::test {
namespace {

using namespace std::chrono_literals;

TEST(Queries, GiveTheNicsClock) {
  Rig rig;
  CardParams params(kGaudi2);
  params.clock_mhz = 600;
  rig.kernel.describe_cards(params);
  Client card(*rig.process, 0);
  ASSERT_EQ(card.open_nodes(), 0);
  EXPECT_EQ(card.info(8, 8).core.bytes, Blob(8, {{0, 4, 600}, {4, 4, 600}}).bytes);
  for (unsigned pll = 0; pll < 12; ++pll)
    EXPECT_EQ(card.info(16, 8, pll).core.at(0, 8), pll == 4 ? 600 : 0);
  EXPECT_EQ(card.info(16, 8, 12).error, EINVAL);

  const Blob before = card.info(10, 24).core;
  simulate(1ms);
  const Blob after = card.info(10, 24).core;
  EXPECT_EQ(after.at(0, 8) - before.at(0, 8), 50'000);
  EXPECT_EQ(after.at(8, 8) - before.at(8, 8), 1'000'000);
  card.close();
}

TEST(Queries, FillExactlyTheirStructureWhereTheModelHasNothingToSay) {
  Rig rig;
  Client card(*rig.process, 0);
  ASSERT_EQ(card.open_nodes(), 0);
  const std::map<unsigned, int> sizes{{1, 4 * 1322}, {6, 8},  {7, 4 * 1322}, {9, 8},   {11, 96},
                                      {13, 40},      {15, 8}, {17, 8},       {24, 16}, {25, 0},
                                      {31, 288},     {36, 0}, {37, 0}};
  for (const auto& [op, bytes] : sizes) {
    Blob reply(8192);
    std::ranges::fill(reply.bytes, 0xFF);
    const Blob request(24, {{0, 8, reply.address()}, {8, 4, 8192}, {12, 4, op}});
    EXPECT_EQ(rig.process->ioctl(card.accel_fd, 0xC018'6440, request.address()), 0) << op;
    EXPECT_EQ(std::ranges::count(reply.bytes, 0), bytes) << op;
  }
  card.close();
}

TEST(Queries, CountOpensAndDebugModeEndsWithOne) {
  Rig rig;
  Client card(*rig.process, 0);
  const auto debug = [&](u64 op, u64 enable) {
    const Blob request(40, {{24, 4, op}, {32, 4, enable}});
    return rig.process->ioctl(card.accel_fd, 0xC028'6445, request.address());
  };
  ASSERT_EQ(card.open_nodes(), 0);
  EXPECT_EQ(debug(7, 0), EFAULT);
  EXPECT_EQ(debug(7, 1), 0);
  EXPECT_EQ(debug(7, 1), EFAULT);
  EXPECT_EQ(debug(0, 1), EOPNOTSUPP);
  simulate(7ms);
  card.close();

  ASSERT_EQ(card.open_nodes(), 0);
  EXPECT_EQ(debug(7, 1), 0);
  EXPECT_EQ(card.info(18, 24).core.bytes, Blob(24, {{0, 8, 2}, {8, 8, 7}, {16, 1, 1}}).bytes);
  EXPECT_EQ(card.info(23, 8).core.at(0, 8), static_cast<u64>(to_ns(now())));
  card.close();
}

TEST(Queries, GiveThePcieTrafficSinceTheLastOne) {
  Rig rig;
  Endpoint a(*rig.process, 0);
  Endpoint b(*rig.process, 1);
  a.connect();
  b.connect();
  a.post(b.buffer_address, 60'000);
  a.ring();
  simulate(1ms);
  // 60 kB in 1 ms, and a little for WQEs, CQEs and page tables.
  const auto about = [](u64 rate) {
    return testing::AllOf(testing::Ge(rate), testing::Lt(rate + 3000));
  };
  const Blob sender = a.info(12, 24).core;
  EXPECT_THAT(sender.at(0, 8), about(60'000));
  EXPECT_THAT(sender.at(8, 8), about(0));
  EXPECT_THAT(b.info(12, 24).core.at(8, 8), about(60'000));
  simulate(1ms);
  EXPECT_EQ(a.info(12, 24).core.bytes, Blob(24).bytes);
}

}  // namespace
}  // namespace hblsim::test
