// Threads and processes starting, signalling, ending and being waited for.
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/sync.h"

namespace hblsim::preload {
namespace {

using channel::Leaving;

struct ThreadStart {
  void* (*function)(void*);
  void* argument;
  std::uint64_t virtual_mask;
};

void* start_thread(void* packed) {
  const ThreadStart start = *static_cast<ThreadStart*>(packed);
  virtual_mask() = start.virtual_mask;
  { const TimeSlice slice; }
  std::free(packed);
  return start.function(start.argument);
}

int join_thread(pthread_t thread, void** result, clockid_t clock, const timespec* limit) {
  if (pthread_equal(thread, pthread_self()) != 0) return EDEADLK;
  int joined = 0;
  const int error =
      block(waiting_for_io("pthread_join", deadline_at(clock, limit)), OnSignal::kRestart, [&] {
        joined = REAL(pthread_tryjoin_np)(thread, result);
        return joined != EBUSY;
      });
  if (error != 0) note_empty_poll();
  return error != 0 ? error : joined;
}

// Starts another program, which must inherit neither the rdtsc trap nor our core.
template <class Start>
auto start_program(Leaving why, Start start) {
  if (!in_lockstep()) return start();
  if (why == Leaving::kToExec) make_alarm_real();
  leave_lockstep(why);
  trap_rdtsc(false);
  if (session.channel->pinned) {
    sys(SYS_sched_setaffinity, 0, sizeof(cpu_set_t), &session.channel->free_cpus);
  }
  const auto result = start();
  trap_rdtsc(true);
  { const TimeSlice slice; }
  if (why == Leaving::kToExec) adopt_real_alarm();
  return result;
}

// Gathers the arguments of execl and its kin. `then` finds `rest` just past the final null.
template <class Then>
int with_arguments(const char* first, va_list& rest, Then then) {
  va_list counting;
  va_copy(counting, rest);
  std::size_t count = 1;
  for (const char* argument = first; argument != nullptr; ++count) {
    argument = va_arg(counting, const char*);
  }
  va_end(counting);
  auto** argv = static_cast<char**>(alloca(count * sizeof(char*)));
  argv[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i < count; ++i) argv[i] = va_arg(rest, char*);
  return then(argv);
}

// It is sent outside lockstep, since it may stop the sender.
template <class Send>
int send_signal(int signal, Send send) {
  if (!in_lockstep()) return send();
  if (signal == 0) {
    note_empty_poll();
    return send();
  }
  leave_lockstep(Leaving::kToSignal);
  const int result = send();
  const TimeSlice slice;
  return result;
}

}  // namespace

HOOK(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t* attributes, void* (*function)(void*),
      void* argument)) {
  if (!in_lockstep()) return REAL(pthread_create)(thread, attributes, function, argument);
  catch_up();
  auto* start = static_cast<ThreadStart*>(std::malloc(sizeof(ThreadStart)));
  if (start == nullptr) return EAGAIN;
  *start = {function, argument, virtual_mask()};
  const int error = REAL(pthread_create)(thread, attributes, start_thread, start);
  if (error != 0) std::free(start);
  resync();
  return error;
}

HOOK(int, pthread_join, (pthread_t thread, void** result)) {
  return in_lockstep() ? join_thread(thread, result, CLOCK_REALTIME, nullptr)
                       : REAL(pthread_join)(thread, result);
}

HOOK(int, pthread_timedjoin_np, (pthread_t thread, void** result, const timespec* limit)) {
  return in_lockstep() ? join_thread(thread, result, CLOCK_REALTIME, limit)
                       : REAL(pthread_timedjoin_np)(thread, result, limit);
}

HOOK(int, pthread_clockjoin_np,
     (pthread_t thread, void** result, clockid_t clock, const timespec* limit)) {
  return in_lockstep() && is_simulated(clock)
             ? join_thread(thread, result, clock, limit)
             : REAL(pthread_clockjoin_np)(thread, result, clock, limit);
}

HOOK(int, pthread_tryjoin_np, (pthread_t thread, void** result)) {
  const int error = REAL(pthread_tryjoin_np)(thread, result);
  if (error == EBUSY && in_lockstep()) note_empty_poll();
  return error;
}

HOOK(int, pthread_cancel, (pthread_t thread)) {
  if (!in_lockstep()) return REAL(pthread_cancel)(thread);
  catch_up();
  const int error = REAL(pthread_cancel)(thread);
  call(Op::kCancel, thread);
  resync();
  return error;
}

// A child that shared our memory would share our slot, so in lockstep vfork is fork. The choice is
// made by a jump, because no function can return from vfork on its caller's behalf.
extern "C" [[gnu::used]] void* choose_vfork() {
  return in_lockstep() ? reinterpret_cast<void*>(REAL(fork)) : reinterpret_cast<void*>(REAL(vfork));
}
asm(R"(
  .pushsection .text
  .globl vfork
  .type vfork, @function
vfork:
  .cfi_startproc
  push %rax
  .cfi_adjust_cfa_offset 8
  call choose_vfork
  pop %rcx
  .cfi_adjust_cfa_offset -8
  jmp *%rax
  .cfi_endproc
  .size vfork, . - vfork
  .popsection
)");

HOOK(int, execve, (const char* path, char* const* argv, char* const* environment)) {
  return start_program(Leaving::kToExec, [&] { return REAL(execve)(path, argv, environment); });
}

HOOK(int, execvpe, (const char* name, char* const* argv, char* const* environment)) {
  return start_program(Leaving::kToExec, [&] { return REAL(execvpe)(name, argv, environment); });
}

HOOK(int, fexecve, (int fd, char* const* argv, char* const* environment)) {
  return start_program(Leaving::kToExec, [&] { return REAL(fexecve)(fd, argv, environment); });
}

HOOK(int, execveat,
     (int folder, const char* path, char* const* argv, char* const* environment, int flags)) {
  return start_program(Leaving::kToExec,
                       [&] { return REAL(execveat)(folder, path, argv, environment, flags); });
}

HOOK(int, execv, (const char* path, char* const* argv)) { return hook_execve(path, argv, environ); }

HOOK(int, execvp, (const char* name, char* const* argv)) {
  return hook_execvpe(name, argv, environ);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIST_EXEC_HOOK(name, expression)                                                     \
  HOOK(int, name, (const char* path, const char* first, ...)) {                              \
    va_list rest;                                                                            \
    va_start(rest, first);                                                                   \
    const int result = with_arguments(first, rest, [&](char** argv) { return expression; }); \
    va_end(rest);                                                                            \
    return result;                                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
LIST_EXEC_HOOK(execl, hook_execv(path, argv))
LIST_EXEC_HOOK(execlp, hook_execvp(path, argv))
LIST_EXEC_HOOK(execle, hook_execve(path, argv, va_arg(rest, char**)))

HOOK(int, posix_spawn,
     (pid_t * pid, const char* path, const posix_spawn_file_actions_t* actions,
      const posix_spawnattr_t* attributes, char* const* argv, char* const* environment)) {
  return start_program(Leaving::kBriefly, [&] {
    return REAL(posix_spawn)(pid, path, actions, attributes, argv, environment);
  });
}

HOOK(int, posix_spawnp,
     (pid_t * pid, const char* name, const posix_spawn_file_actions_t* actions,
      const posix_spawnattr_t* attributes, char* const* argv, char* const* environment)) {
  return start_program(Leaving::kBriefly, [&] {
    return REAL(posix_spawnp)(pid, name, actions, attributes, argv, environment);
  });
}

HOOK(int, system, (const char* command)) {
  return start_program(Leaving::kBriefly, [&] { return REAL(system)(command); });
}

HOOK(FILE*, popen, (const char* command, const char* mode)) {
  return start_program(Leaving::kBriefly, [&] { return REAL(popen)(command, mode); });
}

HOOK(int, pclose, (FILE * stream)) {
  return outside_lockstep([&] { return REAL(pclose)(stream); });
}

HOOK(pid_t, wait4, (pid_t pid, int* status, int options, rusage* usage)) {
  const auto wait = [&] { return REAL(wait4)(pid, status, options, usage); };
  if ((options & WNOHANG) == 0) return outside_lockstep(wait);
  const pid_t found = wait();
  if (found == 0 && in_lockstep()) note_empty_poll();
  return found;
}

HOOK(pid_t, wait3, (int* status, int options, rusage* usage)) {
  return hook_wait4(-1, status, options, usage);
}

HOOK(pid_t, waitpid, (pid_t pid, int* status, int options)) {
  return hook_wait4(pid, status, options, nullptr);
}

HOOK(pid_t, wait, (int* status)) { return hook_wait4(-1, status, 0, nullptr); }

HOOK(int, waitid, (idtype_t type, id_t id, siginfo_t* info, int options)) {
  const auto wait = [&] { return REAL(waitid)(type, id, info, options); };
  if ((options & WNOHANG) == 0) return outside_lockstep(wait);
  if (in_lockstep()) note_empty_poll();
  return wait();
}

HOOK(int, kill, (pid_t pid, int signal)) {
  return send_signal(signal, [&] { return REAL(kill)(pid, signal); });
}

HOOK(int, raise, (int signal)) {
  const auto send = [&] { return REAL(raise)(signal); };
  const bool stops =
      signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
  return stops ? send_signal(signal, send) : send();
}

HOOK(int, killpg, (pid_t group, int signal)) {
  return send_signal(signal, [&] { return REAL(killpg)(group, signal); });
}

HOOK(int, sigqueue, (pid_t pid, int signal, sigval value)) {
  return send_signal(signal, [&] { return REAL(sigqueue)(pid, signal, value); });
}

HOOK(int, tgkill, (pid_t pid, pid_t thread, int signal)) {
  return send_signal(signal, [&] { return REAL(tgkill)(pid, thread, signal); });
}

HOOK(int, pthread_kill, (pthread_t thread, int signal)) {
  return send_signal(signal, [&] { return REAL(pthread_kill)(thread, signal); });
}

HOOK(void, _exit, (int status)) {
  if (in_lockstep()) leave_lockstep();
  sys(SYS_exit_group, status);
}
HOOK_ALIAS(_Exit, _exit);

}  // namespace hblsim::preload
