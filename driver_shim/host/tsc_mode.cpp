#include "driver_shim/host/tsc_mode.h"

#include <sys/prctl.h>

#include "driver_shim/channel/futex.h"

namespace hblsim::host {
namespace {

struct sigaction earlier_action;
volatile std::sig_atomic_t matched = 0;

void allow_rdtsc() {
  matched = 0;
  channel::sys(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
}

// The instruction runs again. If it was no rdtsc it faults again, and meets the earlier action.
void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  int mode = PR_TSC_ENABLE;
  channel::sys(SYS_prctl, PR_GET_TSC, &mode);
  allow_rdtsc();
  if (mode == PR_TSC_SIGSEGV && info->si_code == SI_KERNEL) return;
  sigaction(signal, &earlier_action, nullptr);
  if (info->si_code <= 0) raise(signal);  // it was sent
}

}  // namespace

TscMode::~TscMode() {
  if (!handling_) return;
  allow_rdtsc();
  sigaction(SIGSEGV, &earlier_action, nullptr);
}

void TscMode::match() {
  if (matched != 0) return;
  if (!handling_) {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, nullptr, &blocked);
    handling_ =
        sigismember(&blocked, SIGSEGV) == 0 && sigaction(SIGSEGV, &action, &earlier_action) == 0;
  }
  matched = 1;
  if (handling_) channel::sys(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
}

}  // namespace hblsim::host
