// Loops that spin on ordinary memory cause no trap. A timer finds them, single steps prove them
// idle, and they are parked until the memory that they read changes.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace hblsim::preload {

// SIGSEGV, which the shim has anyway; but valgrind takes that only from faults.
int spin_timer_signal();

// For this thread.
void start_spin_timers();
void stop_spin_timers();

// The thread has just woken. If it has spun lately, it will be looked at again very soon.
void expect_spin();
// The thread is about to make a call that a signal would disturb.
void expect_no_spin();

// These give false if the signal is not the shim's.
bool on_spin_timer(const siginfo_t& info, ucontext_t& context);
bool on_single_step(ucontext_t& context);

}  // namespace hblsim::preload
