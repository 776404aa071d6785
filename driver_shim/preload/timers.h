// alarm, POSIX timers and timer descriptors. The simulator keeps them, in simulated time.
#pragma once

namespace hblsim::preload {

// Takes over the timers that are older than the process's joining.
void adopt_real_timers();
// An alarm outlives exec.
void make_alarm_real();
void adopt_real_alarm();
// In the child of a fork.
void forget_timers();

}  // namespace hblsim::preload
