#include "driver_shim/host/yield_policy.h"

#include <algorithm>

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kLeastStreak = 8;
// Well short of what Linux gives another job. Hand-offs that are this slow anyway have nothing to
// gain.
constexpr WallClock::duration kSlowHandOff = 150us;
constexpr WallClock::duration kLongestBackoff = 2s;

}  // namespace

bool YieldPolicy::allows(pid_t thread, WallClock::time_point now) {
  if (now != tick_) close_tick(now);
  ++hand_offs_in_tick_;
  const bool recent = thread == last_thread_ || thread == other_thread_;
  if (thread != last_thread_) other_thread_ = std::exchange(last_thread_, thread);
  streak_ = recent ? std::min(streak_ + 1, kLeastStreak) : 0;
  const bool allowed = streak_ == kLeastStreak && now >= backoff_ends_;
  yielded_in_tick_ |= allowed;
  return allowed;
}

void YieldPolicy::close_tick(WallClock::time_point now) {
  const bool slow =
      now - std::exchange(tick_, now) > std::exchange(hand_offs_in_tick_, 0) * kSlowHandOff;
  if (!std::exchange(yielded_in_tick_, false)) return;
  if (slow) backoff_ends_ = now + backoff_;
  backoff_ =
      std::clamp(slow ? 2 * backoff_ : backoff_ - backoff_ / 8, kShortestBackoff, kLongestBackoff);
}

}  // namespace hblsim::host
