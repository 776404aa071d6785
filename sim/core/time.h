// Simulated time. This header needs no SystemC, so that plain rules and observers can use it.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>

namespace hblsim {

// A span of simulated time, or a moment counted from the start of the run.
using Time = std::chrono::duration<std::int64_t, std::pico>;
inline constexpr Time kNever = Time::max();

namespace detail {
// The time of the event that is firing in this thread; kNever between events.
extern constinit thread_local Time firing_at;
Time time_of_current_loop();
}  // namespace detail

// The present time of the current event loop.
inline Time now() {
  return detail::firing_at != kNever ? detail::firing_at : detail::time_of_current_loop();
}

constexpr double to_ns(Time time) { return static_cast<double>(time.count()) / 1e3; }

// How long `bytes` take at `gbps` gigabits per second.
inline Time transfer_time(std::uint64_t bytes, double gbps) {
  return Time{static_cast<std::int64_t>(static_cast<double>(bytes) * 8e3 / gbps + 0.5)};
}

}  // namespace hblsim
