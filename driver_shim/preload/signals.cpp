#include "driver_shim/preload/signals.h"

#include <ucontext.h>

#include <array>
#include <utility>

#include "driver_shim/preload/cpu_meter.h"
#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/dispatch.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/libc_patch.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/spin.h"

// Handlers return through the shim's code, where a system call is not caught. Debuggers know this
// routine by its name, and unwinders by its bytes, if no other function's tables cover it.
extern "C" [[gnu::visibility("hidden")]] void __restore_rt();
asm(R"(
  .pushsection .text
  nop
  .type __restore_rt, @function
__restore_rt:
  movq $15, %rax
  syscall
  .size __restore_rt, . - __restore_rt
  nop
  .popsection
)");

namespace hblsim::preload {
namespace {

constexpr unsigned long kHasRestorer = 0x0400'0000;
constexpr int kFirstRealTimeSignal = 32;  // libc's, for cancellation
constexpr int kUserDispatchCode = 2;

constexpr SignalSet bit(int signal) { return SignalSet{1} << (signal - 1); }

// As the program set them, for the signals that have one of the shim's handlers.
std::array<SignalAction, NSIG> actions;

struct ThreadSignals {
  std::array<siginfo_t, 16> held{};
  unsigned held_count = 0;
  std::uint64_t handled = 0;
  bool restarts = false;
  SignalSet virtual_mask = 0;
};
constinit thread_local ThreadSignals signals;

bool is_ignored(const SignalAction& action) {
  return reinterpret_cast<void*>(action.handler) == reinterpret_cast<void*>(SIG_IGN);
}
bool has_handler(const SignalAction& action) {
  return action.handler != nullptr && !is_ignored(action);
}

bool is_fault(const siginfo_t& info) {
  constexpr SignalSet kFaults =
      bit(SIGSEGV) | bit(SIGTRAP) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGSYS);
  return (kFaults & bit(info.si_signo)) != 0 && info.si_code > 0;
}

void raise_again(const siginfo_t& info) {
  sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), info.si_signo, &info);
}

void hold(const siginfo_t& info) {
  bool merges = false;
  for (unsigned i = 0; i < signals.held_count; ++i) {
    merges |= info.si_signo < kFirstRealTimeSignal && signals.held[i].si_signo == info.si_signo;
  }
  if (!merges && signals.held_count < signals.held.size())
    signals.held[signals.held_count++] = info;
  if (self.slot != nullptr) self.slot->signalled = true;
  channel::post(session.channel->notifications);
}

void run_handler(int signal, siginfo_t* info, void* context) {
  if (self.shim_depth > 0 && !is_fault(*info)) return hold(*info);
  if (is_fault(*info) && on_moved_instruction_fault(*static_cast<ucontext_t*>(context))) return;
  const bool was_outside = self.outside;
  void** const recovery = std::exchange(self.recovery, nullptr);
  if (in_lockstep()) const TimeSlice slice;
  const SignalAction action = actions[signal];
  if (has_handler(action)) {
    const SignalAction none{};
    if ((action.flags & SA_RESETHAND) != 0) exchange_action(signal, &none, nullptr);
    const SignalSet mask = signals.virtual_mask;
    ++signals.handled;
    ++self.activity;
    const bool from_shim = start_cpu_meter();
    action.handler(signal, info, context);
    if (from_shim) stop_cpu_meter(Entry::kCall);
    signals.restarts = (action.flags & SA_RESTART) != 0 && signal != kFirstRealTimeSignal;
    signals.virtual_mask = mask;
  } else if (!is_ignored(action)) {  // it was changed while the signal waited
    raise_again(*info);
  }
  if (was_outside && in_lockstep()) leave_lockstep();
  self.recovery = recovery;
}

// Does with a reserved signal that is not ours what the kernel would have done.
void chain(int signal, siginfo_t* info, ucontext_t* context) {
  const SignalAction& action = actions[signal];
  if (has_handler(action)) {
    // A fault inside the handler must end the process. We cannot block the signal, so one that
    // Linux never sends stands in for it: siglongjmp then unblocks that too.
    const bool blocked = (context->uc_sigmask.__val[0] & bit(SIGSTKFLT)) != 0;
    if (!blocked || !is_fault(*info)) {
      const SignalSet stand_in = (action.flags & SA_NODEFER) != 0 ? 0 : bit(SIGSTKFLT);
      change_mask(SIG_BLOCK, (action.mask & ~reserved_signals()) | stand_in);
      return run_handler(signal, info, context);
    }
  } else if (is_ignored(action) && !is_fault(*info)) {
    return;
  }
  // First, or a tick of the spin timer, which is a SIGSEGV too, would now end the program.
  change_mask(SIG_BLOCK, reserved_signals());
  restore_default_action(signal);
  // A debugger has been told to let SIGSEGV pass; this stops it at the faulting instruction.
  if (signal == SIGSEGV && being_debugged()) {
    sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), SIGTRAP);
  }
  if (signal != SIGSEGV || !is_fault(*info)) raise_again(*info);
}

bool serve(int signal, const siginfo_t& info, ucontext_t& context) {
  if (signal == SIGSYS ? info.si_code == kUserDispatchCode
                       : signal == SIGTRAP && is_patched_call(context)) {
    dispatch(context);
    return true;
  }
  if (signal == SIGTRAP) return info.si_code == TRAP_TRACE && on_single_step(context);
  if (info.si_code == SI_TIMER) return on_spin_timer(info, context);
  if (info.si_code == SI_QUEUE && info.si_pid == session.simulator_pid) {
    serve_remote_call_outside();
    return true;
  }
  if (signal != SIGSEGV || info.si_code <= 0) return on_summons(info, context);
  if (on_calibration_fault(context) || on_moved_instruction_fault(context) ||
      emulate(info, context))
    return true;
  fail_call_with_bad_address();
  return false;
}

Entry entry_by(const siginfo_t& info) {
  if (info.si_signo == SIGTRAP) return Entry::kSingleStep;
  if (info.si_signo != SIGSEGV || info.si_code <= 0) return Entry::kSignal;
  return info.si_code == SI_KERNEL ? Entry::kProtectionFault : Entry::kPageFault;
}

void on_reserved_signal(int signal, siginfo_t* info, void* context) {
  const bool metered = stop_cpu_meter(entry_by(*info));
  const int error = errno;
  const bool ours = serve(signal, *info, *static_cast<ucontext_t*>(context));
  errno = error;
  if (metered) start_cpu_meter();
  if (!ours) chain(signal, info, static_cast<ucontext_t*>(context));
}

long install(int signal, const SignalAction& wanted) {
  SignalAction real = wanted;
  if ((reserved_signals() & bit(signal)) != 0) {
    real = {on_reserved_signal, SA_NODEFER | SA_RESTART | (wanted.flags & SA_ONSTACK)};
  } else if (has_handler(wanted)) {
    real = {run_handler, wanted.flags & ~SA_RESETHAND, nullptr, wanted.mask & ~reserved_signals()};
    // Since glibc 2.41, a thread that is cancelled in the shim's code acts on it only at an EINTR.
    if (signal == kFirstRealTimeSignal) real.flags &= ~SA_RESTART;
  }
  if (has_handler(real)) {
    real.flags |= SA_SIGINFO | kHasRestorer;
    real.restorer = __restore_rt;
  }
  const SignalAction old = std::exchange(actions[signal], wanted);
  const long result = sys(SYS_rt_sigaction, signal, &real, nullptr, sizeof(SignalSet));
  if (result != 0) actions[signal] = old;
  return result;
}

}  // namespace

SignalSet reserved_signals() {
  return bit(SIGSEGV) | bit(SIGSYS) | bit(SIGTRAP) | bit(spin_timer_signal());
}

long exchange_action(int signal, const SignalAction* wanted, SignalAction* old) {
  SignalAction before{};
  long result = sys(SYS_rt_sigaction, signal, nullptr, &before, sizeof(SignalSet));
  if (before.handler == run_handler || before.handler == on_reserved_signal) {
    before = actions[signal];
  }
  if (result == 0 && wanted != nullptr) result = install(signal, *wanted);
  if (result == 0 && old != nullptr) *old = before;
  return result;
}

// A new image has no handlers, but may have inherited an ignored or a blocked signal.
void take_over_signals() {
  for (const int signal : {SIGSEGV, SIGSYS, SIGTRAP, spin_timer_signal()}) {
    SignalAction inherited{};
    exchange_action(signal, nullptr, &inherited);
    install(signal, inherited);
  }
  change_mask(SIG_UNBLOCK, reserved_signals(), &signals.virtual_mask);
  signals.virtual_mask &= reserved_signals();
}

void restore_default_action(int signal) {
  const SignalAction none{};
  sys(SYS_rt_sigaction, signal, &none, nullptr, sizeof(SignalSet));
}

void change_mask(int how, SignalSet mask, SignalSet* old) {
  sys(SYS_rt_sigprocmask, how, &mask, old, sizeof mask);
}

void deliver_held_signals() {
  // They all become pending first, since a handler may never return.
  SignalSet mask = 0;
  change_mask(SIG_BLOCK, ~SignalSet{0}, &mask);
  self.slot->signalled = false;
  for (unsigned i = 0; i < signals.held_count; ++i) raise_again(signals.held[i]);
  signals.held_count = 0;
  change_mask(SIG_SETMASK, mask);
}

bool holds_signals() { return signals.held_count > 0; }
std::uint64_t signals_handled() { return signals.handled; }
bool last_handler_restarts() { return signals.restarts; }
SignalSet& virtual_mask() { return signals.virtual_mask; }

}  // namespace hblsim::preload
