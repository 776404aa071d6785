#pragma once

#include "sim/core/time.h"

namespace hblsim {

enum class StopAt : bool { kEnd, kLastEvent, kLastAlarm = kLastEvent /* as release 0.1 has it */ };

// Temporal decoupling, for a simulation with no SystemC process but the event loop's. Events fire
// as under simulate(), in the same order and at the same now(), but all in one activation, and
// SystemC's own clock catches up at the end. Events due at `end` itself are left for the next call.
//
// The clock stops where pause_simulation() was called, or else at `end` or at the last event.
void run_ahead(Time end, StopAt stop);
// The same for simulate_until_idle().
bool run_ahead_until_idle(Time deadline);

}  // namespace hblsim
