// Running, signalling and waiting for other programs.
#include "driver_shim/preload/processes.h"

#include <asm/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/dispatch.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/polling.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/timers.h"

namespace hblsim::preload {
namespace {

using channel::Leaving;

long exec_with_true_mask(const SystemCall& call) {
  const SignalSet blocked = virtual_mask();
  change_mask(SIG_BLOCK, blocked);
  const long error = call.run();
  change_mask(SIG_UNBLOCK, blocked);
  return error;
}

long exec(const SystemCall& call) {
  // A search of PATH costs no time.
  const bool missing = call.number == SYS_execve && sys(SYS_access, call.args[0], F_OK) != 0;
  if (!in_lockstep() || missing) return exec_with_true_mask(call);
  make_alarm_real();
  const long error = [&] {
    const ProgramStart start(Leaving::kToExec);
    return exec_with_true_mask(call);
  }();
  adopt_real_alarm();
  return error;
}

long wait_for_child(const SystemCall& call, long options) {
  if ((options & WNOHANG) == 0) return outside_lockstep([&] { return call.run(); });
  const long found = call.run();
  if (found == 0) note_empty_poll();
  return found;
}

// It is sent from outside lockstep, since it may stop the sender.
long send_signal(const SystemCall& call, long signal) {
  if (signal == 0) {
    note_empty_poll();
    return call.run();
  }
  leave_lockstep(Leaving::kToSignal);
  const long result = call.run();
  const TimeSlice slice;
  return result;
}

Served signal_thread(const SystemCall& call, long tid, long signal) {
  const bool stops =
      signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
  return stops || tid != sys(SYS_gettid) ? send_signal(call, signal) : Served{};
}

}  // namespace

ProgramStart::ProgramStart(Leaving why) {
  leave_lockstep(why);
  trap_rdtsc(false);
  if (session.channel->pinned) sys(SYS_sched_setaffinity, 0, sizeof(cpu_set_t), &self.slot->cores);
}

ProgramStart::~ProgramStart() {
  trap_rdtsc(true);
  const TimeSlice slice;
}

Served serve_process_call(SystemCall& call) {
  if (call.number == SYS_execve || call.number == SYS_execveat) return exec(call);
  // A debugger's child, before it runs the program, must stop only where the debugger expects.
  if (call.number == SYS_ptrace && call.args[0] == PTRACE_TRACEME && !session.joined) {
    release_system_calls();
  }
  // A runtime that takes libc's thread-local storage away takes the shim's with it. So the call is
  // made again once the handler has returned, and no later one is caught.
  if (call.number == SYS_arch_prctl && call.args[0] == ARCH_SET_FS && !session.libc_patched) {
    report_escape("replaced its thread-local storage, and so left lockstep");
    release_system_calls();
    call.context.uc_mcontext.gregs[REG_RIP] -= 2;
    return call.number;
  }
  if (!in_lockstep()) return {};
  switch (call.number) {
    case SYS_wait4:
      return wait_for_child(call, call.args[2]);
    case SYS_waitid:
      return wait_for_child(call, call.args[3]);
    case SYS_kill:
    case SYS_rt_sigqueueinfo:
    case SYS_pidfd_send_signal:
      return send_signal(call, call.arg<int>(1));
    case SYS_tkill:
      return signal_thread(call, call.arg<int>(0), call.arg<int>(1));
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
      return signal_thread(call, call.arg<int>(1), call.arg<int>(2));
    default:
      return {};
  }
}

}  // namespace hblsim::preload
