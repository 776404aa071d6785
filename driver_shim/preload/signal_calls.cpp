// The system calls that set handlers and masks, and wait for signals.
#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/libc_patch.h"
#include "driver_shim/preload/signals.h"

// Makes the system call that is in the registers, and goes on at the address in rcx.
extern "C" [[gnu::visibility("hidden")]] const char call_and_resume[];
asm(R"(
  .pushsection .text
call_and_resume:
  lea -128(%rsp), %rsp
  push %rcx
  syscall
  ret $128
  .popsection
)");

namespace hblsim::preload {
namespace {

// The handler's return would undo a real change, so the change is made in the caller's context.
long set_mask(const SystemCall& call) {
  if (call.args[3] != sizeof(SignalSet)) return -EINVAL;
  SignalSet before = 0;
  change_mask(SIG_BLOCK, 0, &before);
  before |= virtual_mask();
  if (const auto* given = call.arg<const volatile SignalSet*>(1)) {
    const SignalSet set = *given;
    const int how = call.arg<int>(0);
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    const SignalSet after = how == SIG_BLOCK     ? before | set
                            : how == SIG_UNBLOCK ? before & ~set
                                                 : set;
    virtual_mask() = after & reserved_signals();
    call.context.uc_sigmask.__val[0] = after & ~reserved_signals();
    if (session.under_valgrind) set_mask_after_return(call.context, after & ~reserved_signals());
  }
  if (auto* old = call.arg<SignalSet*>(2)) *old = before;
  return 0;
}

// It would also undo a change of the alternate stack, or of the rights to a protection key.
long run_after_return(const SystemCall& call) {
  if (session.under_valgrind) return call.run();
  greg_t* const registers = call.context.uc_mcontext.gregs;
  registers[REG_RCX] = registers[REG_RIP];
  registers[REG_RIP] = reinterpret_cast<greg_t>(call_and_resume);
  return call.number;
}

long suspend(const char* what, const SignalSet* mask) {
  const std::uint64_t handled = signals_handled();
  const TemporaryMask scope(mask);
  return -block(
      waiting_in(what), OnSignal::kFail, [] { return false; }, handled);
}

long wait_for_signal(SystemCall& call) {
  const auto* limit = call.arg<const timespec*>(2);
  if (!is_valid(limit)) return -EINVAL;
  const timespec no_wait{};
  call.set(2, &no_wait);
  const long result = retry(call, "sigwait", deadline_after(limit), OnSignal::kFail, EAGAIN);
  return result == -ETIMEDOUT ? -EAGAIN : result;
}

}  // namespace

WaitMask::WaitMask(SystemCall& call) {
  const auto replace = [this](long& pointer) {
    if (pointer == 0) return;
    set_ = *reinterpret_cast<const SignalSet*>(pointer) & ~reserved_signals();
    pointer = reinterpret_cast<long>(&set_);
  };
  if (call.number == SYS_rt_sigsuspend || call.number == SYS_rt_sigtimedwait) replace(call.args[0]);
  if (call.number == SYS_signalfd || call.number == SYS_signalfd4) replace(call.args[1]);
  if (call.number == SYS_ppoll) replace(call.args[3]);
  if (call.number == SYS_epoll_pwait || call.number == SYS_epoll_pwait2) replace(call.args[4]);
  if ((call.number == SYS_pselect6 || call.number == SYS_io_pgetevents) && call.args[5] != 0) {
    pointer_and_size_ = *call.arg<const std::array<long, 2>*>(5);
    replace(pointer_and_size_[0]);
    call.set(5, &pointer_and_size_);
  }
}

TemporaryMask::TemporaryMask(const SignalSet* mask) : changed_(mask != nullptr) {
  if (changed_) change_mask(SIG_SETMASK, *mask, &old_);
}

TemporaryMask::~TemporaryMask() {
  if (changed_) change_mask(SIG_SETMASK, old_);
}

Served serve_signal_call(SystemCall& call) {
  switch (call.number) {
    case SYS_rt_sigaction:
      if (call.args[3] != sizeof(SignalSet)) return -EINVAL;
      return exchange_action(call.arg<int>(0), call.arg<const SignalAction*>(1),
                             call.arg<SignalAction*>(2));
    case SYS_rt_sigprocmask:
      return set_mask(call);
    case SYS_sigaltstack:
    case SYS_pkey_alloc:
      return run_after_return(call);
    case SYS_pause:
      return in_lockstep() ? suspend("pause", nullptr) : Served{};
    case SYS_rt_sigsuspend:
      return in_lockstep() ? suspend("sigsuspend", call.arg<const SignalSet*>(0)) : Served{};
    case SYS_rt_sigtimedwait:
      return in_lockstep() ? wait_for_signal(call) : Served{};
    default:
      return {};
  }
}

}  // namespace hblsim::preload
