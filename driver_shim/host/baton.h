#pragma once

#include <functional>
#include <optional>

#include "driver_shim/host/thread.h"

namespace hblsim::host {

// Hands the turn to a thread, and waits for it to come back.
class Baton {
 public:
  enum class Outcome : std::uint8_t { kReturned, kTaken, kGone };

  struct Callbacks {
    // Called every few milliseconds of a wait.
    std::function<void()> attend;
    // The thread sleeps in a call that the shim does not wrap. It loses its turn if it still does
    // when this returns.
    std::function<void()> let_others_finish;
  };

  explicit Baton(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  Outcome pass(Thread& thread);
  // Lets a thread go on, with no turn to bring back.
  static void dismiss(Thread& thread);
  // The thread must be waiting for a reply, or outside. Gives nothing if it has gone.
  std::optional<std::int64_t> errand(Thread& thread, channel::Errand errand);

  std::uint64_t turns() const { return turns_; }

 private:
  Outcome await(Thread& thread, bool may_take);

  Callbacks callbacks_;
  std::uint64_t turns_ = 0;
};

}  // namespace hblsim::host
