#pragma once

#include <functional>
#include <optional>

#include "driver_shim/host/thread.h"

namespace hblsim::host {

// Hands off to a thread for one time slice, and waits for it to hand back.
class ThreadHandoff {
 public:
  enum class Outcome : std::uint8_t { kReturned, kPreempted, kGone };

  struct Callbacks {
    // Called every few milliseconds of a wait.
    std::function<void()> while_waiting;
    // The thread sleeps in a call that the shim does not simulate. It is preempted if it still does
    // when this returns.
    std::function<void()> let_others_finish;
  };

  explicit ThreadHandoff(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  Outcome run(Thread& thread);
  // Lets a thread go on, outside lockstep.
  static void dismiss(Thread& thread);
  // The thread must be waiting for a reply, or outside. Gives nothing if it has gone.
  std::optional<std::int64_t> remote_call(Thread& thread, channel::RemoteCall remote_call);

  std::uint64_t count() const { return count_; }

 private:
  Outcome await(Thread& thread, bool may_preempt);

  Callbacks callbacks_;
  std::uint64_t count_ = 0;
};

}  // namespace hblsim::host
