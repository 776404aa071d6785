#include "sim/core/alarm.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <random>
#include <systemc>

#include "sim/core/run_ahead.h"

namespace hblsim {
namespace {

// Alarms that set, bring forward and cancel each other at random, beside a plain list of what is
// due.
class Tangle {
 public:
  Tangle() {
    for (unsigned id = 0; id < 12; ++id) alarms_.emplace_back([this, id] { ring(id); });
    for (unsigned id = 0; id < 12; ++id) set(id);
  }

  unsigned rings() const { return rings_; }
  Time next() const { return due_.empty() ? kNever : due_.begin()->first.first; }
  std::optional<Time> paused_at;

 private:
  static constexpr unsigned kRings = 5000;

  auto find(unsigned id) {
    return std::ranges::find(due_, id, [](const auto& entry) { return entry.second; });
  }

  void set(unsigned id) {
    const Time at = now() + Time{random_() % 6};
    alarms_[id].ring_by(at);
    if (const auto old = find(id); old != due_.end()) {
      if (old->first.first <= at) return;
      due_.erase(old);
    }
    due_[{at, ++settings_}] = id;
  }

  void ring(unsigned id) {
    ASSERT_EQ(std::pair(now(), id), std::pair(next(), due_.begin()->second));
    due_.erase(due_.begin());
    if (++rings_ >= kRings) return;
    const auto other = static_cast<unsigned>(random_() % alarms_.size());
    if (random_() % 4 == 0 && find(other) != due_.end()) {
      alarms_[other].cancel();
      due_.erase(find(other));
    } else {
      set(other);
    }
    set(id);
    if (random_() % 50 == 0) {
      paused_at = now();
      pause_simulation();
    }
  }

  std::mt19937 random_{1};
  std::deque<Alarm> alarms_;
  std::map<std::pair<Time, unsigned>, unsigned> due_;
  unsigned settings_ = 0;
  unsigned rings_ = 0;
};

Time kernel_time() { return Time{sc_core::sc_time_stamp().value()}; }

TEST(Alarms, RingByTimeAndThenBySettingInStepWithSystemC) {
  Tangle tangle;
  while (tangle.next() != kNever && !HasFailure()) simulate(Time{7});
  EXPECT_GE(tangle.rings(), 5000);
}

TEST(Alarms, RingTheSameWhenTheyRunAhead) {
  Tangle tangle;
  simulate(Time{0});
  while (tangle.next() != kNever && !HasFailure()) {
    const Time end = now() + Time{7};
    tangle.paused_at.reset();
    run_ahead(end, StopAt::kEnd);
    EXPECT_EQ(now(), tangle.paused_at.value_or(end));
    EXPECT_EQ(kernel_time(), now());
    if (tangle.next() == kNever) break;
    EXPECT_EQ(now() + Time{sc_core::sc_time_to_pending_activity().value()}, tangle.next());
  }
  EXPECT_GE(tangle.rings(), 5000);
}

TEST(Alarms, RunningUntilIdleStopsAtTheLastOneThatStands) {
  Alarm early([] {});
  Alarm cancelled([] { FAIL(); });
  Alarm late([&] { cancelled.cancel(); });
  early.ring_by(Time{3});
  late.ring_by(Time{10});
  cancelled.ring_by(Time{20});
  simulate(Time{0});
  EXPECT_TRUE(run_ahead_until_idle(kNever));
  EXPECT_EQ(kernel_time(), Time{10});
}

}  // namespace
}  // namespace hblsim
