// Blocking calls, rebuilt from an attempt that cannot block and a wait in simulated time.
#pragma once

#include <cstdint>

#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/polling.h"
#include "driver_shim/preload/signals.h"

namespace hblsim::preload {

// The longest that a connect waits for its listener.
inline constexpr timespec kListenerWait{60, 0};

// What a signal handler does to a call.
enum class OnSignal : std::uint8_t {
  kGoOn,        // nothing, as for a lock
  kMayRestart,  // EINTR, unless the handler has SA_RESTART
  kFail,        // EINTR
};

// Parks until `attempt` gives true. Returns 0, ETIMEDOUT, EINTR, or ECANCELED if the simulator gave
// up. `handled` is the count of signal handlers run when the call began.
template <class Attempt>
int block(channel::Wait wait, OnSignal on_signal, Attempt attempt,
          std::uint64_t handled = signals_handled()) {
  for (bool first = true;; first = false) {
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

inline channel::Wait waiting_for_io(const char* what, Moment deadline = channel::kNoDeadline) {
  channel::Wait wait = waiting_in(what, deadline);
  wait.on_io = wait.retest = true;
  return wait;
}

// Repeats a call that has been made non-blocking, for as long as it fails with `busy`.
inline long retry(const SystemCall& call, const char* what, Moment deadline, OnSignal on_signal,
                  int busy) {
  long result = 0;
  const int error = block(waiting_for_io(what, deadline), on_signal,
                          [&] { return (result = call.run()) != -busy; });
  if (error == ETIMEDOUT) note_empty_poll();
  return error != 0 ? -error : result;
}

}  // namespace hblsim::preload
