#include "driver_shim/preload/dispatch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/shared_pages.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/spin.h"
#include "driver_shim/preload/system_call.h"

// Makes a system call, unless `*abandon` is set. A signal handler can also abandon it, by moving
// the thread from between the two labels to abandoned_call.
extern "C" {
[[gnu::visibility("hidden")]] long abandonable_call(long number, const long* args,
                                                    const bool* abandon);
[[gnu::visibility("hidden")]] extern const char call_begins[], call_ends[], abandoned_call[];
}
asm(R"(
  .pushsection .text
  .type abandonable_call, @function
abandonable_call:
  .cfi_startproc
  mov %rdi, %rax
  mov %rdx, %rcx
  mov (%rsi), %rdi
  mov 16(%rsi), %rdx
  mov 24(%rsi), %r10
  mov 32(%rsi), %r8
  mov 40(%rsi), %r9
  mov 8(%rsi), %rsi
call_begins:
  cmpb $0, (%rcx)
  jne abandoned_call
  syscall
call_ends:
  ret
abandoned_call:
  mov $-512, %rax
  ret
  .cfi_endproc
  .size abandonable_call, . - abandonable_call
  .popsection
)");

namespace hblsim::preload {
namespace {

constexpr long kAbandoned = -512;  // Linux's own ERESTARTSYS, which no call returns

// Marks a summons.
char summons_tag;
constinit thread_local bool summoned = false;
constinit thread_local timespec summoned_at{};

constexpr std::array kParts{serve_futex_call,     serve_device_call,  serve_netlink_call,
                            serve_datagram_call,  serve_io_call,      serve_readiness_call,
                            serve_clock_call,     serve_memory_call,  serve_path_call,
                            serve_file_read_call, serve_signal_call,  serve_socket_call,
                            serve_thread_call,    serve_process_call, serve_timer_call,
                            serve_ipc_call,       serve_core_call};

// Whether Linux, when it interrupts the call, overwrites its timeout with what is left.
bool shortens_timeout(const greg_t* r) {
  return r[REG_RAX] == SYS_select || r[REG_RAX] == SYS_pselect6 || r[REG_RAX] == SYS_ppoll ||
         (r[REG_RAX] == SYS_nanosleep && r[REG_RDI] == r[REG_RSI]) ||
         (r[REG_RAX] == SYS_clock_nanosleep && r[REG_RDX] == r[REG_R10]);
}

// An MPI rank waits for its launcher before it opens a card, so it joins as it loads the library.
bool loads_mpi(const SystemCall& call) {
  constexpr std::uintptr_t kMostLoaderBytes = 256 << 10;
  const std::uintptr_t caller = call.context.uc_mcontext.gregs[REG_RIP];
  return call.number == SYS_openat && caller - getauxval(AT_BASE) < kMostLoaderBytes &&
         std::strstr(call.arg<const char*>(1), "/libmpi.so") != nullptr &&
         sys(SYS_access, call.args[1], F_OK) == 0;
}

[[gnu::noinline]] long serve(ucontext_t& context) {
  const greg_t* r = context.uc_mcontext.gregs;
  SystemCall call{
      r[REG_RAX], {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]}, context};
  const WaitMask wait_mask(call);
  if (!session.joined && loads_mpi(call)) join();
  take_back_pages(call);
  for (const auto part : kParts) {
    if (const Served result = part(call)) return *result;
  }
  const long result = call.run();
  // The thread may have been preempted while it slept there.
  if (in_lockstep() && !self.outside) const TimeSlice slice;
  return result;
}

[[gnu::noinline]] long serve_or_fault(ucontext_t& context, void** recovery) {
  if (__builtin_setjmp(recovery) != 0) return -EFAULT;
  self.recovery = recovery;
  return serve(context);
}

}  // namespace

long SystemCall::run() const { return abandonable_call(number, args.data(), &summoned); }

bool catch_system_calls() {
  // valgrind would pass the request on, and catch its own calls.
  return !session.under_valgrind && sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON,
                                        __ehdr_start, etext - __ehdr_start, nullptr) == 0;
}

void release_system_calls() {
  if (!session.libc_patched) sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
}

void dispatch(ucontext_t& context) {
  std::array<void*, 5> recovery{};
  void** const outer = self.recovery;
  self.restarted_from = nullptr;  // a handler's calls are its own
  timespec began{};
  if (!session.joined) sys(SYS_clock_gettime, CLOCK_MONOTONIC, &began);
  summoned = false;
  long result = serve_or_fault(context, recovery.data());
  if (result == kAbandoned) {
    summoned = false;
    const bool runs_on = began.tv_sec != 0 && !shortens_timeout(context.uc_mcontext.gregs);
    self.restarted_from = runs_on ? &began : &summoned_at;
    result = serve_or_fault(context, recovery.data());
    self.restarted_from = nullptr;
  }
  self.recovery = outer;
  context.uc_mcontext.gregs[REG_RAX] = result;
}

void fail_call_with_bad_address() {
  if (self.recovery != nullptr && self.shim_depth == 0) __builtin_longjmp(self.recovery, 1);
}

void summon_other_threads() {
  const long folder = sys(SYS_open, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  siginfo_t info{};
  info.si_signo = spin_timer_signal();
  info.si_code = SI_QUEUE;
  info.si_value.sival_ptr = &summons_tag;
  bool any = false;
  alignas(dirent64) std::array<char, 512> entries;
  for (long bytes = 0; (bytes = sys(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      const int tid = std::atoi(entry->d_name);
      if (tid == 0 || tid == self.slot->tid) continue;
      any |= sys(SYS_rt_tgsigqueueinfo, self.slot->pid, tid, info.si_signo, &info) == 0;
    }
  }
  sys(SYS_close, folder);
  if (any) resync();
}

bool on_summons(const siginfo_t& info, ucontext_t& context) {
  if (info.si_code != SI_QUEUE || info.si_value.sival_ptr != &summons_tag) return false;
  if (self.slot != nullptr || !in_lockstep()) return true;
  greg_t* const registers = context.uc_mcontext.gregs;
  const auto* at = reinterpret_cast<const char*>(registers[REG_RIP]);
  if ((at >= call_begins && at < call_ends) || (at == call_ends && registers[REG_RAX] == -EINTR)) {
    registers[REG_RIP] = reinterpret_cast<greg_t>(abandoned_call);
  }
  summoned = true;
  sys(SYS_clock_gettime, CLOCK_MONOTONIC, &summoned_at);
  const TimeSlice slice;
  return true;
}

}  // namespace hblsim::preload
