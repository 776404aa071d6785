#include "driver_shim/preload/signals.h"

#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/spin.h"

namespace hblsim::preload {
namespace {

constexpr std::uint64_t bit(int signal) { return std::uint64_t{1} << (signal - 1); }
std::uint64_t reserved() { return bit(SIGSEGV) | bit(SIGTRAP) | bit(spin_timer_signal()); }

// As the program set them.
std::array<struct sigaction, NSIG> actions;
bool taken_over = false;

struct ThreadSignals {
  std::array<siginfo_t, 16> held{};
  unsigned held_count = 0;
  std::uint64_t handled = 0;
  bool restarts = false;
  std::uint64_t virtual_mask = 0;
};
constinit thread_local ThreadSignals signals;

// The kernel's part of a sigset_t.
std::uint64_t bits_of(const sigset_t& set) { return set.__val[0]; }

void change_mask(int how, std::uint64_t mask, std::uint64_t* old = nullptr) {
  sys(SYS_rt_sigprocmask, how, &mask, old, sizeof mask);
}

bool has_handler(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

bool is_fault(const siginfo_t& info) {
  constexpr std::uint64_t kFaults =
      bit(SIGSEGV) | bit(SIGTRAP) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE);
  return (kFaults & bit(info.si_signo)) != 0 && info.si_code > 0;
}

void raise_again(const siginfo_t& info) {
  sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), info.si_signo, &info);
}

void hold(const siginfo_t& info) {
  bool merges = false;
  for (unsigned i = 0; i < signals.held_count; ++i) {
    merges |= info.si_signo < SIGRTMIN && signals.held[i].si_signo == info.si_signo;
  }
  if (!merges && signals.held_count < signals.held.size())
    signals.held[signals.held_count++] = info;
  if (self.slot != nullptr) self.slot->signalled = true;
  channel::post(session.channel->notifications);
}

int install(int signal, const struct sigaction& wanted);

void run_handler(int signal, siginfo_t* info, void* context) {
  if (self.shim_depth > 0 && !is_fault(*info)) return hold(*info);
  const bool was_outside = self.outside;
  if (in_lockstep()) const TimeSlice slice;
  const struct sigaction action = actions[signal];
  if (!has_handler(action)) {  // it was changed while the signal waited
    if (action.sa_handler == SIG_DFL) raise_again(*info);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) install(signal, {});
  ++signals.handled;
  ++self.activity;
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
  signals.restarts = (action.sa_flags & SA_RESTART) != 0;
  if (was_outside && in_lockstep()) leave_lockstep();
}

// Does with a SIGSEGV or SIGTRAP that is not ours what the kernel would have done.
void chain(int signal, siginfo_t* info, ucontext_t* context) {
  const struct sigaction& action = actions[signal];
  if (has_handler(action)) {
    // A fault inside the handler must end the process. We cannot block the signal, so one that
    // Linux never sends stands in for it: siglongjmp then unblocks that too.
    const bool blocked = (bits_of(context->uc_sigmask) & bit(SIGSTKFLT)) != 0;
    if (!blocked || !is_fault(*info)) {
      const std::uint64_t stand_in = (action.sa_flags & SA_NODEFER) != 0 ? 0 : bit(SIGSTKFLT);
      change_mask(SIG_BLOCK, (bits_of(action.sa_mask) & ~reserved()) | stand_in);
      return run_handler(signal, info, context);
    }
  } else if (action.sa_handler == SIG_IGN && !is_fault(*info)) {
    return;
  }
  restore_default_action(signal);
  change_mask(SIG_BLOCK, reserved());
  // A debugger has been told to let SIGSEGV pass; this stops it at the faulting instruction.
  if (signal == SIGSEGV && being_debugged()) {
    sys(SYS_tgkill, sys(SYS_getpid), sys(SYS_gettid), SIGTRAP);
  }
  if (signal == SIGTRAP || !is_fault(*info)) raise_again(*info);
}

bool serve(int signal, const siginfo_t& info, ucontext_t& context) {
  if (signal == SIGTRAP) return info.si_code == TRAP_TRACE && on_single_step(context);
  if (info.si_code == SI_TIMER) return on_spin_timer(info, context);
  if (info.si_code == SI_QUEUE && info.si_pid == session.simulator_pid) {
    serve_remote_call_outside();
    return true;
  }
  return signal == SIGSEGV && info.si_code > 0 && emulate(info, context);
}

void on_reserved_signal(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool ours = serve(signal, *info, *static_cast<ucontext_t*>(context));
  errno = error;
  if (!ours) chain(signal, info, static_cast<ucontext_t*>(context));
}

int install(int signal, const struct sigaction& wanted) {
  struct sigaction real = wanted;
  if ((reserved() & bit(signal)) != 0) {
    real.sa_sigaction = on_reserved_signal;
    real.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | (wanted.sa_flags & SA_ONSTACK);
    sigemptyset(&real.sa_mask);
  } else if (has_handler(wanted)) {
    real.sa_sigaction = run_handler;
    real.sa_flags = (wanted.sa_flags | SA_SIGINFO) & ~static_cast<int>(SA_RESETHAND);
    real.sa_mask.__val[0] &= ~reserved();
  }
  const struct sigaction old = actions[signal];
  actions[signal] = wanted;
  const int result = REAL(sigaction)(signal, &real, nullptr);
  if (result != 0) actions[signal] = old;
  return result;
}

int wait_for_signal(const char* what, const sigset_t* mask) {
  const std::uint64_t handled = signals_handled();
  const TemporaryMask scope(mask);
  return fail(block(
      waiting_in(what), OnSignal::kFail, [] { return false; }, handled));
}

}  // namespace

void take_over_signals() {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction current {};
    const int error = errno;
    if (REAL(sigaction)(signal, nullptr, &current) == 0) actions[signal] = current;
    if (has_handler(current) || (reserved() & bit(signal)) != 0) install(signal, current);
    errno = error;
  }
  taken_over = true;
}

void unblock_reserved_signals() {
  std::uint64_t old = 0;
  change_mask(SIG_UNBLOCK, reserved(), &old);
  signals.virtual_mask |= old & reserved();
  if (signals.held_count > 0) self.slot->signalled = true;
}

void restore_default_action(int signal) {
  const std::array<std::uint64_t, 4> kernel_action{};
  sys(SYS_rt_sigaction, signal, &kernel_action, nullptr, sizeof(std::uint64_t));
}

void deliver_held_signals() {
  // They all become pending first, since a handler may never return.
  std::uint64_t mask = 0;
  change_mask(SIG_BLOCK, ~std::uint64_t{0}, &mask);
  self.slot->signalled = false;
  for (unsigned i = 0; i < signals.held_count; ++i) raise_again(signals.held[i]);
  signals.held_count = 0;
  change_mask(SIG_SETMASK, mask);
}

std::uint64_t signals_handled() { return signals.handled; }
bool last_handler_restarts() { return signals.restarts; }
std::uint64_t& virtual_mask() { return signals.virtual_mask; }

TemporaryMask::TemporaryMask(const sigset_t* mask) : changed_(mask != nullptr) {
  if (changed_) change_mask(SIG_SETMASK, bits_of(*mask) & ~reserved(), &old_);
}

TemporaryMask::~TemporaryMask() {
  if (changed_) change_mask(SIG_SETMASK, old_);
}

HOOK(int, sigaction, (int signal, const struct sigaction* wanted, struct sigaction* old)) {
  if (!taken_over || signal < 1 || signal >= NSIG) return REAL(sigaction)(signal, wanted, old);
  struct sigaction before {};
  if (REAL(sigaction)(signal, nullptr, &before) != 0) return -1;
  if (before.sa_sigaction == run_handler || before.sa_sigaction == on_reserved_signal) {
    before = actions[signal];
  }
  if (wanted != nullptr && install(signal, *wanted) != 0) return -1;
  if (old != nullptr) *old = before;
  return 0;
}
HOOK_ALIAS(__sigaction, sigaction);

static sighandler_t set_handler(int signal, sighandler_t handler, unsigned flags) {
  struct sigaction wanted {};
  struct sigaction old {};
  wanted.sa_handler = handler;
  wanted.sa_flags = static_cast<int>(flags);
  return hook_sigaction(signal, &wanted, &old) == 0 ? old.sa_handler : SIG_ERR;
}

HOOK(sighandler_t, signal, (int number, sighandler_t handler)) {
  return taken_over ? set_handler(number, handler, SA_RESTART) : REAL(signal)(number, handler);
}
HOOK_ALIAS(bsd_signal, signal);

HOOK(sighandler_t, sysv_signal, (int number, sighandler_t handler)) {
  return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}
HOOK_ALIAS(__sysv_signal, sysv_signal);

// A trap with its signal blocked would kill the process, so the shim's signals only seem to be.
HOOK(int, pthread_sigmask, (int how, const sigset_t* set, sigset_t* old)) {
  if (!taken_over) return REAL(pthread_sigmask)(how, set, old);
  const std::uint64_t before = signals.virtual_mask;
  sigset_t allowed = set != nullptr ? *set : sigset_t{};
  const std::uint64_t asked = bits_of(allowed) & reserved();
  allowed.__val[0] &= ~reserved();
  const int error = REAL(pthread_sigmask)(how, set != nullptr ? &allowed : nullptr, old);
  if (error != 0) return error;
  if (old != nullptr) old->__val[0] |= before;
  if (set != nullptr) {
    signals.virtual_mask = how == SIG_BLOCK     ? before | asked
                           : how == SIG_UNBLOCK ? before & ~asked
                                                : asked;
  }
  return 0;
}

HOOK(int, sigprocmask, (int how, const sigset_t* set, sigset_t* old)) {
  const int error = hook_pthread_sigmask(how, set, old);
  return error == 0 ? 0 : fail(error);
}

HOOK(int, pause, ()) { return in_lockstep() ? wait_for_signal("pause", nullptr) : REAL(pause)(); }

HOOK(int, sigsuspend, (const sigset_t* mask)) {
  return in_lockstep() ? wait_for_signal("sigsuspend", mask) : REAL(sigsuspend)(mask);
}

HOOK(int, sigtimedwait, (const sigset_t* set, siginfo_t* info, const timespec* limit)) {
  if (!in_lockstep() || !is_valid(limit)) return REAL(sigtimedwait)(set, info, limit);
  sigset_t wanted = *set;
  wanted.__val[0] &= ~reserved();
  int signal = -1;
  const int error = block(waiting_for_io("sigwait", deadline_after(limit)), OnSignal::kFail, [&] {
    const timespec no_wait{};
    signal = REAL(sigtimedwait)(&wanted, info, &no_wait);
    return signal > 0;
  });
  if (error == ETIMEDOUT) note_empty_poll();
  return error == 0 ? signal : fail(error == ETIMEDOUT ? EAGAIN : error);
}

HOOK(int, sigwaitinfo, (const sigset_t* set, siginfo_t* info)) {
  return hook_sigtimedwait(set, info, nullptr);
}

HOOK(int, sigwait, (const sigset_t* set, int* signal)) {
  if (!in_lockstep()) return REAL(sigwait)(set, signal);
  do {
    *signal = hook_sigtimedwait(set, nullptr, nullptr);
  } while (*signal < 0);
  return 0;
}

}  // namespace hblsim::preload
