// How long each of the programs' threads worked within the active time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "sim/probes/active_time.h"

namespace hblsim {

class CpuTime : public Probe {
 public:
  struct Thread {
    std::uint32_t rank = 0;
    unsigned card = 0;  // the last that it stored to
    Time settled{0};    // its work up to `settled_at`
    Time settled_at{0};
    Time later{0};                   // its work from then until its last time slice
    Time start{0}, end{0}, busy{0};  // of that slice
  };

  // `active_time` must outlive it.
  CpuTime(const ActiveTime& active_time, Probes& probes) : active_time_(active_time) {
    probes.add(*this);
  }

  void register_write(unsigned card, std::uint64_t /*address*/, Raw /*data*/,
                      Time /*delay*/) override {
    stored_to_ = card;
  }

  // Comes after the slice's stores, and before the model has reached its end.
  void add(std::uint32_t number, std::uint32_t rank, Time start, Time end, Time busy) {
    Thread& thread = threads_[number];
    settle(thread);
    thread.later += thread.busy;
    if (!active_time_.began()) thread.later = Time{0};
    thread.rank = rank;
    thread.card = std::exchange(stored_to_, std::nullopt).value_or(thread.card);
    thread.start = start, thread.end = end, thread.busy = busy;
  }

  // Once the run has ended.
  const std::map<std::uint32_t, Thread>& threads() {
    for (auto& each : threads_) settle(each.second);
    return threads_;
  }

 private:
  // Takes the work that lies before `until` out of the last slice, over which it is spread evenly.
  static Time cut(Thread& thread, Time until) {
    if (until <= thread.start || thread.busy == Time{0}) return Time{0};
    const double share =
        std::min(to_ns(until - thread.start) / to_ns(thread.end - thread.start), 1.0);
    const auto before = std::chrono::round<Time>(share * thread.busy);
    thread.busy -= before;
    thread.start = until;
    return before;
  }

  void settle(Thread& thread) const {
    if (!active_time_.began()) return;
    cut(thread, active_time_.start());
    const Time end = active_time_.start() + active_time_.length();
    if (std::exchange(thread.settled_at, end) == end) return;
    thread.settled += std::exchange(thread.later, Time{0}) + cut(thread, end);
  }

  const ActiveTime& active_time_;
  std::map<std::uint32_t, Thread> threads_;
  std::optional<unsigned> stored_to_;
};

}  // namespace hblsim
