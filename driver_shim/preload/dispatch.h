// Catches every system call of a program, whoever makes it. Linux's syscall user dispatch turns
// each one from outside the shim's own code into a SIGSYS.
#pragma once

#include <ucontext.h>

#include <csignal>

namespace hblsim::preload {

// For this thread, until exec; no child inherits it. False if the system cannot do it.
bool catch_system_calls();
void release_system_calls();

// Serves the call in the registers, and leaves the result there.
void dispatch(ucontext_t& context);
// Called at a fault. If a call was being served, it fails with EFAULT and this does not return.
void fail_call_with_bad_address();

// Brings the process's other threads into lockstep. One that sleeps in Linux starts its call anew.
void summon_other_threads();
// False if the signal is not such a summons.
bool on_summons(const siginfo_t& info, ucontext_t& context);

}  // namespace hblsim::preload
