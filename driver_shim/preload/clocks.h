// Simulated time, in the forms that programs read and give it.
#pragma once

#include <cstdint>
#include <ctime>

#include "driver_shim/channel/messages.h"

namespace hblsim::preload {

// All but the CPU-time clocks are.
bool is_simulated(clockid_t clock);
// Null, which stands for no limit, is valid.
bool is_valid(const timespec* time);

// These give kNoDeadline for null, and for what lies past the end of Linux's clocks.
channel::Moment span_of(const timespec* span);
channel::Moment deadline_after(const timespec* span);
channel::Moment deadline_at(clockid_t clock, const timespec* moment);

timespec to_timespec(channel::Moment span);
timespec time_until(channel::Moment deadline);

// Makes the vDSO's functions, which libc calls directly, into system calls.
void redirect_vdso();

// For this thread. It must be off across exec: the new program would die before any shim loads.
void trap_rdtsc(bool on);
std::uint64_t simulated_tsc();
std::uint64_t real_tsc();
// A descriptor for a /proc/cpuinfo that gives the simulated counter's rate, or a negated errno.
long open_cpuinfo(int flags);

}  // namespace hblsim::preload
