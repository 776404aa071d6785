#pragma once

#include "sim/core/time.h"

namespace hblsim {

// Temporal decoupling, for a simulation with no process but the alarms'. They ring as under
// simulate(), in the same order and at the same now(), but all in one activation, and SystemC's own
// clock catches up at the end. Alarms due at `end` itself are left for the next call.
//
// The clock stops where pause_simulation() was called, or else at `end` or at the last alarm.
enum class StopAt : bool { kEnd, kLastAlarm };
void run_ahead(Time end, StopAt stop);
// The same for simulate_until_idle().
bool run_ahead_until_idle(Time deadline);

}  // namespace hblsim
