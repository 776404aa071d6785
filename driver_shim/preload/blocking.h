// Blocking calls, rebuilt from an attempt that cannot block and a wait in simulated time.
#pragma once

#include <pthread.h>

#include <cstdint>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/polling.h"
#include "driver_shim/preload/signals.h"

namespace hblsim::preload {

// What a signal handler does to a call.
enum class OnSignal : std::uint8_t {
  kGoOn,        // nothing, as for a lock; nor can the thread be cancelled there
  kRestart,     // nothing, but it is a cancellation point
  kMayRestart,  // EINTR, unless the handler has SA_RESTART
  kFail,        // EINTR
};

// Parks until `attempt` gives true. Returns 0, ETIMEDOUT, EINTR, or ECANCELED if the simulator gave
// up. `handled` is the count of signal handlers run when the call began.
template <class Attempt>
int block(channel::Wait wait, OnSignal on_signal, Attempt attempt,
          std::uint64_t handled = signals_handled()) {
  for (bool first = true;; first = false) {
    if (on_signal != OnSignal::kGoOn) pthread_testcancel();
    if (attempt()) return 0;
    const bool signalled = signals_handled() != handled;
    if (signalled && (on_signal == OnSignal::kFail ||
                      (on_signal == OnSignal::kMayRestart && !last_handler_restarts()))) {
      return EINTR;
    }
    if (local_time() >= wait.deadline) return ETIMEDOUT;
    handled = signals_handled();
    wait.again = !first && !signalled;
    note_progress();
    if (park(wait) == WakeReason::kGaveUp) return ECANCELED;
  }
}

inline channel::Wait waiting_for_io(const char* what, Picoseconds deadline = channel::kNever) {
  channel::Wait wait = waiting_in(what, deadline);
  wait.on_io = wait.retest = true;
  return wait;
}

}  // namespace hblsim::preload
