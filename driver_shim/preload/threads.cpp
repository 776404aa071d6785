// Threads and processes starting and ending.
#include <linux/sched.h>
#include <xmmintrin.h>

#include <algorithm>

#include "driver_shim/preload/dispatch.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/processes.h"
#include "driver_shim/preload/shared_pages.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/spin.h"

namespace hblsim::preload {

// What a child with a stack of its own needs. It travels in two vector registers.
struct ChildStart {
  enum class Kind : std::uint64_t { kThread, kProcess, kUnfollowed };
  greg_t resume;
  Kind kind;
  SignalSet virtual_mask;
  const channel::Slot* parent;
};
static_assert(sizeof(ChildStart) == 32);

extern "C" [[gnu::used]] void on_child_start(const ChildStart& start) {
  if (start.kind == ChildStart::Kind::kProcess) start_child_process(start.parent);
  if (start.kind != ChildStart::Kind::kThread) return;
  virtual_mask() = start.virtual_mask;
  self.parent = start.parent;
  catch_system_calls();
  if (in_lockstep()) const TimeSlice slice;
}

// Makes the call with the program's registers. The child cannot return through the signal handler,
// whose frame is on the parent's stack, so it jumps straight back to the program.
extern "C" [[gnu::visibility("hidden")]] long clone_on_new_stack(const greg_t* registers,
                                                                 const ChildStart* start);
asm(R"(
  .pushsection .text
  .type clone_on_new_stack, @function
clone_on_new_stack:
  .irp r, rbx, rbp, r12, r13, r14, r15
  push %\r
  .endr
  movdqu (%rsi), %xmm0
  movdqu 16(%rsi), %xmm1
  mov %rdi, %rcx
  .set place, 0
  .irp r, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax
  mov place(%rcx), %\r
  .set place, place + 8
  .endr
  syscall
  test %rax, %rax
  jz 1f
  .irp r, r15, r14, r13, r12, rbp, rbx
  pop %\r
  .endr
  ret
1:
  sub $32, %rsp
  movdqu %xmm0, (%rsp)
  movdqu %xmm1, 16(%rsp)
  .irp r, rdi, rsi, rdx, r8, r9, r10, rbp
  push %\r
  .endr
  lea 56(%rsp), %rdi
  mov %rsp, %rbp
  and $-16, %rsp
  call on_child_start
  mov %rbp, %rsp
  .irp r, rbp, r10, r9, r8, rdx, rsi, rdi
  pop %\r
  .endr
  mov (%rsp), %rcx
  add $32, %rsp
  xor %eax, %eax
  jmp *%rcx
  .size clone_on_new_stack, . - clone_on_new_stack
  .popsection
)");

namespace {

using Kind = ChildStart::Kind;

// The shim's own state is in thread-local storage. The ABI has that begin with a pointer to itself.
bool is_libc_storage(std::uint64_t address) {
  return address != 0 && *reinterpret_cast<const std::uint64_t*>(address) == address;
}

Kind kind_of(const clone_args& args) {
  if ((args.flags & CLONE_CLEAR_SIGHAND) != 0) return Kind::kUnfollowed;
  if ((args.flags & CLONE_VM) == 0) return Kind::kProcess;
  if ((args.flags & CLONE_THREAD) == 0) {
    if ((args.flags & CLONE_VFORK) == 0) stop_fast_paths();
    return Kind::kUnfollowed;
  }
  if ((args.flags & CLONE_SETTLS) != 0 && is_libc_storage(args.tls)) return Kind::kThread;
  report_escape("started a thread that is not libc's, and so stays outside lockstep");
  return Kind::kUnfollowed;
}

long start_child(const SystemCall& call, const clone_args& args, Kind kind) {
  const channel::Slot* const parent = self.slot;
  if (args.stack == 0) {
    const long child = call.run();
    if (child == 0) start_child_process(parent);
    return child;
  }
  const mcontext_t& caller = call.context.uc_mcontext;
  // A handler starts with the default floating-point modes; a child must inherit its parent's.
  if (!session.under_valgrind) {
    _mm_setcsr(caller.fpregs->mxcsr);
    asm volatile("fldcw %0" : : "m"(caller.fpregs->cwd));
  }
  std::array<greg_t, REG_RAX + 1> registers;
  std::copy_n(caller.gregs, registers.size(), registers.begin());
  registers[REG_RDI] = call.args[0];
  const ChildStart start{caller.gregs[REG_RIP], kind, virtual_mask(), parent};
  return clone_on_new_stack(registers.data(), &start);
}

long clone(SystemCall& call) {
  clone_args args{};
  if (call.number == SYS_clone3) {
    if (call.args[1] < CLONE_ARGS_SIZE_VER0) return -EINVAL;
    const auto* given = call.arg<const clone_args*>(0);
    args = {.flags = given->flags, .stack = given->stack, .tls = given->tls};
  } else if (call.number == SYS_clone) {
    args = {.flags = call.arg<std::uint32_t>(0),
            .stack = call.arg<std::uint64_t>(1),
            .tls = call.arg<std::uint64_t>(4)};
  } else {
    call.number = SYS_fork;
  }
  // A child on its parent's stack would overwrite the handler's frame, and one that shares a
  // patched libc would call into the parent's shim. So for these, vfork is fork.
  const bool borrows = (args.flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
  if (borrows && (args.stack == 0 || session.libc_patched)) {
    if (call.number == SYS_clone3) return -ENOSYS;
    call.args[0] = static_cast<long>(args.flags &= ~std::uint64_t{CLONE_VM | CLONE_VFORK});
  }
  const Kind kind = kind_of(args);
  if (!in_lockstep()) return start_child(call, args, kind);
  if ((args.flags & CLONE_VFORK) != 0) {
    const ProgramStart spawning(channel::Leaving::kBriefly);
    return start_child(call, args, kind);
  }
  // The child may arrive at any moment, so the parent must have nothing left to wait for.
  catch_up();
  take_back_pages(call);
  const long child = start_child(call, args, kind);
  if (child != 0) resync();
  return child;
}

}  // namespace

Served serve_thread_call(SystemCall& call) {
  switch (call.number) {
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
      return clone(call);
    case SYS_exit:
    case SYS_exit_group:
      if (in_lockstep()) {
        leave_lockstep();
        stop_spin_timers();
      }
      self.retired = true;
      return call.run();
    default:
      return {};
  }
}

}  // namespace hblsim::preload
