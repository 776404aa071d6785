#include "driver_shim/host/yield_policy.h"

#include <algorithm>

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kLeastStreak = 8;
// Well short of a time slice. Turns that are this slow anyway have nothing to gain.
constexpr WallClock::duration kSlowTurn = 150us;
constexpr WallClock::duration kLongestRest = 2s;

}  // namespace

bool YieldPolicy::allows(pid_t thread, WallClock::time_point now) {
  if (now != tick_) judge_tick(now);
  ++turns_in_tick_;
  streak_ = std::exchange(last_thread_, thread) == thread ? std::min(streak_ + 1, kLeastStreak) : 0;
  const bool allowed = streak_ == kLeastStreak && now >= rest_ends_;
  yielded_in_tick_ |= allowed;
  return allowed;
}

void YieldPolicy::judge_tick(WallClock::time_point now) {
  const bool slow = now - std::exchange(tick_, now) > std::exchange(turns_in_tick_, 0) * kSlowTurn;
  if (!std::exchange(yielded_in_tick_, false)) return;
  if (slow) rest_ends_ = now + rest_;
  rest_ = std::clamp(slow ? 2 * rest_ : rest_ - rest_ / 8, kShortestRest, kLongestRest);
}

}  // namespace hblsim::host
