// Work for later. Unlike a TimedEvent's, an action may destroy its owner.
#pragma once

#include <map>

#include "driver_shim/kernel/base/cleanup.h"
#include "sim/core/timed_event.h"

namespace hblsim::kernel::cm {

class WorkQueue {
 public:
  // It is cancelled when the result goes.
  Cleanup after(Time delay, std::function<void()> action) {
    const Key key{now() + delay, added_++};
    actions_.emplace(key, std::move(action));
    event_.schedule_by(key.first);
    return Cleanup([this, key] {
      if (actions_.erase(key) != 0) reschedule();
    });
  }

 private:
  using Key = std::pair<Time, std::uint64_t>;

  void reschedule() {
    event_.cancel();
    if (!actions_.empty()) event_.schedule_by(actions_.begin()->first.first);
  }
  void run() {
    while (!actions_.empty() && actions_.begin()->first.first <= now()) {
      actions_.extract(actions_.begin()).mapped()();
    }
    reschedule();
  }

  std::map<Key, std::function<void()>> actions_;
  std::uint64_t added_ = 0;
  TimedEvent event_{[this] { run(); }};
};

}  // namespace hblsim::kernel::cm
