// The laws against their papers' equations.
#include <gtest/gtest.h>

#include <array>

#include "congestion/choice.h"
#include "congestion/gaudi_flow.h"
#include "tests/support/refusal.h"

namespace hblsim::congestion {
namespace {

constexpr Path kPath{100, 8192};
const DcqcnParams kPaper;

TEST(Dcqcn, a_cut_is_half_of_alpha_which_decays_while_all_is_quiet) {
  ReactionPoint point;
  point.advance(kPaper, 1e6, 1e6);
  EXPECT_EQ(point.rate(), 1);
  point.cut(kPaper, 1e6);
  EXPECT_EQ(point.rate(), 0.5);
  point.cut(kPaper, 1e6 + 55 * 1000.5);
  EXPECT_NEAR(point.rate(), 1 - std::pow(255.0 / 256, 1000) / 2, 1e-9);
}

TEST(Dcqcn, recovers_by_halves_then_adds_then_hurries) {
  ReactionPoint point;
  point.cut(kPaper, 0);
  point.cut(kPaper, 50);
  point.advance(kPaper, 50 + 5 * 55, 0);
  double rate = 0.5 - 0.25 / 32;
  EXPECT_DOUBLE_EQ(point.rate(), rate);
  point.advance(kPaper, 50 + 6 * 55, 0);
  EXPECT_DOUBLE_EQ(point.rate(), rate = (rate + 0.501) / 2);
  point.advance(kPaper, 50 + 6 * 55, 5 * 2000);
  rate = point.rate();
  point.advance(kPaper, 50 + 6 * 55, 2000);
  EXPECT_DOUBLE_EQ(point.rate(), (rate + 0.506 + 0.01) / 2);
}

TEST(Dcqcn, notifies_once_in_an_interval_and_forgets_no_mark) {
  NotificationPoint point;
  EXPECT_FALSE(point.notifies(kPaper, 0, false));
  EXPECT_TRUE(point.notifies(kPaper, 1, true));
  EXPECT_FALSE(point.notifies(kPaper, 50, true));
  EXPECT_TRUE(point.notifies(kPaper, 51, false));
  EXPECT_FALSE(point.notifies(kPaper, 200, false));
}

TEST(Swift, follows_the_delay_and_decreases_once_in_a_round_trip) {
  const auto law = Choice("Swift,target_us=20,RANGE_US=0").make(kPath);
  double window = 20 / 0.65536;
  EXPECT_DOUBLE_EQ(law->limit().window_packets, window);
  law->update({.now_us = 0, .rtt_us = 10, .packets = 8});
  EXPECT_DOUBLE_EQ(law->limit().window_packets, window += 8 / window);
  law->update({.now_us = 100, .rtt_us = 25});
  law->update({.now_us = 110, .rtt_us = 25});
  EXPECT_DOUBLE_EQ(law->limit().window_packets, window *= 1 - 0.8 * 5 / 25);
  for (int i = 1; i <= 6; ++i) law->update({.now_us = i * 1000.0, .rtt_us = 100});
  EXPECT_EQ(law->limit().window_packets, 1);
  EXPECT_DOUBLE_EQ(law->limit().gbps, window / 64 * 65.536 / 100);
}

TEST(GaudiFlow, turns_a_rate_into_a_burst_and_its_pacing) {
  namespace message = formats::cc_message;
  GaudiFlow flow(Choice("dcqcn").make(kPath), kPath, 450, 7);
  EXPECT_FALSE(flow.next_message());
  formats::Bytes<formats::ccq_entry::kBytes> entry{};
  formats::set(entry, formats::ccq_entry::kEcnCount, 1);
  flow.take(entry, 0);
  const GaudiFlow::Message sent = flow.next_message().value_or(GaudiFlow::Message{});
  EXPECT_EQ(formats::get(sent, message::kQpn), 7U);
  EXPECT_EQ(formats::get(sent, message::kBurst), 2U);
  EXPECT_EQ(formats::get(sent, message::kPacingTime), 2 * 8192 * 8 * 450 / 50'000U);
  EXPECT_FALSE(flow.next_message());
}

TEST(Choice, refusals_name_the_cause) {
  const std::vector<std::array<const char*, 2>> cases{
      {"", "unknown law ''"},
      {"bbr", "give none, dcqcn, swift, or a library"},
      {"dcqcn,g", "KEY=NUMBER, not 'g'"},
      {"dcqcn,g=", "KEY=NUMBER"},
      {"dcqcn,rate_timer_us=55us", "KEY=NUMBER"},
      {"dcqcn,g=2", "g takes 1e-06 to 1, not 2"},
      {"dcqcn,g=nan", "g takes"},
      {"dcqcn,g=1,G=1", "G is set twice"},
      {"swift,g=1", "swift has no setting 'g'; it has target_us, "},
      {"none,g=1", "none has no setting 'g'"},
      {"absent.so", "./absent.so: cannot open"}};
  for (const auto& c : cases)
    EXPECT_CONTAINS(test::refusal([&] { Choice(c[0]).make(kPath); }), c[1]);
}

}  // namespace
}  // namespace hblsim::congestion
