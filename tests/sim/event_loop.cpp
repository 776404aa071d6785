#include "sim/core/timed_event.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <random>
#include <systemc>

#include "sim/core/run_ahead.h"

namespace hblsim {
namespace {

// Events that schedule, bring forward and cancel each other at random, beside a plain list of what
// is due.
class Tangle {
 public:
  // Delays have up to `far_bits` more bits, which spreads them over the levels of the timing wheel.
  explicit Tangle(unsigned far_bits = 0) : far_bits_(far_bits) {
    for (unsigned id = 0; id < 12; ++id) events_.emplace_back([this, id] { fire(id); });
    for (unsigned id = 0; id < 12; ++id) set(id);
  }

  unsigned fired() const { return fired_; }
  Time next() const { return due_.empty() ? kNever : due_.begin()->first.first; }
  std::optional<Time> paused_at;

 private:
  static constexpr unsigned kEvents = 5000;

  auto find(unsigned id) {
    return std::ranges::find(due_, id, [](const auto& entry) { return entry.second; });
  }

  void set(unsigned id) {
    const auto shift = far_bits_ == 0 ? 0 : random_() % far_bits_;
    const Time at = now() + Time{random_() % 6 << shift};
    events_[id].schedule_by(at);
    if (const auto old = find(id); old != due_.end()) {
      if (old->first.first <= at) return;
      due_.erase(old);
    }
    due_[{at, ++sequence_}] = id;
  }

  void fire(unsigned id) {
    ASSERT_EQ(std::pair(now(), id), std::pair(next(), due_.begin()->second));
    due_.erase(due_.begin());
    if (++fired_ >= kEvents) return;
    const auto other = static_cast<unsigned>(random_() % events_.size());
    if (random_() % 4 == 0 && find(other) != due_.end()) {
      events_[other].cancel();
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

  unsigned far_bits_;
  std::mt19937 random_{1};
  std::deque<TimedEvent> events_;
  std::map<std::pair<Time, unsigned>, unsigned> due_;
  unsigned sequence_ = 0;
  unsigned fired_ = 0;
};

Time kernel_time() { return Time{sc_core::sc_time_stamp().value()}; }

TEST(Events, FireByTimeAndThenBySchedulingInStepWithSystemC) {
  Tangle tangle;
  while (tangle.next() != kNever && !HasFailure()) simulate(Time{7});
  EXPECT_GE(tangle.fired(), 5000);
}

TEST(Events, FireTheSameWhenTheyRunAhead) {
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
  EXPECT_GE(tangle.fired(), 5000);
}

TEST(Events, FireInOrderFromPicosecondsToSecondsAhead) {
  EventLoop loop;
  const EventLoop::Scope scope(loop);
  Tangle tangle(44);
  while (tangle.next() != kNever && !HasFailure()) simulate(Time{1L << 42});
  EXPECT_GE(tangle.fired(), 5000);
}

TEST(Events, KeepTheirTimesAfterOneHasThrown) {
  EventLoop loop;
  const EventLoop::Scope scope(loop);
  Time fired = kNever;
  TimedEvent thrower([] { throw std::runtime_error("thrown"); });
  TimedEvent later([&] { fired = now(); });
  thrower.schedule_by(Time{1});
  later.schedule_by(Time{5});
  EXPECT_THROW(simulate(Time{3}), std::runtime_error);
  simulate(Time{9});
  EXPECT_EQ(fired, Time{5});
}

TEST(Events, RunningUntilIdleStopsAtTheLastOneThatStands) {
  TimedEvent early([] {});
  TimedEvent cancelled([] { FAIL(); });
  TimedEvent late([&] { cancelled.cancel(); });
  early.schedule_by(Time{3});
  late.schedule_by(Time{10});
  cancelled.schedule_by(Time{20});
  simulate(Time{0});
  EXPECT_TRUE(run_ahead_until_idle(kNever));
  EXPECT_EQ(kernel_time(), Time{10});
}

TEST(Events, LoopsOfTheirOwnRunSideBySideWithoutSystemC) {
  std::array<EventLoop, 2> loops;
  std::deque<Tangle> tangles;
  for (EventLoop& loop : loops) {
    const EventLoop::Scope scope(loop);
    tangles.emplace_back();
  }
  while (tangles[1].next() != kNever && !HasFailure()) {
    for (unsigned i = 0; i < loops.size(); ++i) {
      const EventLoop::Scope scope(loops[i]);
      const Time end = now() + Time{i == 0 ? 70 : 7};
      tangles[i].paused_at.reset();
      simulate(end - now());
      EXPECT_EQ(now(), tangles[i].paused_at.value_or(end));
    }
  }
  EXPECT_GE(tangles[0].fired(), 5000);
  EXPECT_EQ(loops[0].fired(), tangles[0].fired());
  EXPECT_EQ(loops[1].fired(), tangles[0].fired());
  EXPECT_EQ(sc_core::sc_get_status(), sc_core::SC_ELABORATION);
  EXPECT_EQ(EventLoop::current().fired(), 0);
}

}  // namespace
}  // namespace hblsim
