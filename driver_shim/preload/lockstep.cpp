#include "driver_shim/preload/lockstep.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unwind.h>

#include <climits>
#include <csignal>
#include <cstddef>
#include <cstring>

#include "driver_shim/channel/hand_off.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/cpu_meter.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/remaps.h"
#include "driver_shim/preload/shared_pages.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/spin.h"

namespace hblsim::preload {

using channel::RemoteCall;
using channel::Slot;
using channel::SlotState;

constinit thread_local ThisThread self;

namespace {

long collect_backtrace() {
  const auto add = [](_Unwind_Context* frame, void* counter) {
    long& count = *static_cast<long*>(counter);
    const std::uint64_t address = _Unwind_GetIP(frame);
    if (is_shim_code(address)) return _URC_NO_REASON;
    std::memcpy(&session.channel->bounce[count++ * sizeof address], &address, sizeof address);
    return count < 32 ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  long count = 0;
  _Unwind_Backtrace(add, &count);
  return count;
}

// The kernel does the copy, so that a bad address gives an error and not a signal.
long copy_through_bounce(long syscall_number, std::uint64_t address, std::uint64_t bytes) {
  const int file = open_simulator_fd(session.channel_fd, O_RDWR | O_CLOEXEC);
  const long copied = sys(syscall_number, file, address, bytes, offsetof(channel::Channel, bounce));
  sys(SYS_close, file);
  return copied;
}

long run(const RemoteCall& remote_call) {
  const auto [a, b, c] = remote_call.args;
  switch (remote_call.kind) {
    case RemoteCall::Kind::kOpen:
      return open_simulator_fd(static_cast<int>(a), static_cast<int>(b));
    case RemoteCall::Kind::kIdentify: {
      struct stat status {};
      const bool is_pipe = sys(SYS_fstat, a, &status) == 0 && S_ISFIFO(status.st_mode);
      return is_pipe ? static_cast<long>(status.st_ino) : -EBADF;
    }
    case RemoteCall::Kind::kBacktrace:
      return collect_backtrace();
    case RemoteCall::Kind::kCopyOut:
      return copy_through_bounce(SYS_pwrite64, a, b);
    case RemoteCall::Kind::kCopyIn:
      return copy_through_bounce(SYS_pread64, a, b);
    case RemoteCall::Kind::kCheckMapped:
      return sys(SYS_madvise, a & ~0xfffUL, b + (a & 0xfff), MADV_POPULATE_WRITE);
    case RemoteCall::Kind::kMapAlias:
      return map_alias(a, b);
    case RemoteCall::Kind::kUnmap:
      return sys(SYS_munmap, a, b);
    case RemoteCall::Kind::kMemlockLimit:
      return memlock_limit_below(a);
    case RemoteCall::Kind::kShare:
      return share_pages(a, b, static_cast<int>(c));
    case RemoteCall::Kind::kUnshare:
      return unshare_pages(a);
    case RemoteCall::Kind::kNone:
      break;
  }
  return -EINVAL;
}

void note_stack(Slot& slot) {
  slot.stack = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
}

void hand_back(Slot& slot) {
  note_stack(slot);
  channel::hand_off(slot, channel::kSimulatorSide);
}

void exit_if_orphaned() {
  const int file = open_simulator_fd(session.channel_fd, O_PATH | O_CLOEXEC);
  if (file == -ENOENT) sys(SYS_kill, sys(SYS_getpid), SIGKILL);
  if (file >= 0) sys(SYS_close, file);
}

void await_time_slice(Slot& slot) {
  for (;;) {
    while (slot.owner.load(std::memory_order_acquire) == channel::kSimulatorSide) {
      if (channel::futex_wait(slot.owner, channel::kSimulatorSide, 1'000'000) == -ETIMEDOUT) {
        exit_if_orphaned();
      }
    }
    if (slot.remote_call.kind == RemoteCall::Kind::kNone) return;
    slot.remote_call.result = run(slot.remote_call);
    hand_back(slot);
  }
}

void arrive(Slot& slot) {
  self.outside = false;
  note_stack(slot);
  slot.owner = channel::kSimulatorSide;
  slot.state = SlotState::kArriving;
  channel::post(session.channel->notifications);
  await_time_slice(slot);
}

Slot& claim_slot() {
  auto& slots = session.channel->slots;
  do {
    for (Slot& slot : slots) {
      SlotState vacant = SlotState::kVacant;
      if (slot.state.compare_exchange_strong(vacant, SlotState::kClaimed)) return slot;
    }
  } while (slots.grow() != nullptr);
  die("a run can have at most %zu threads", slots.entries.size());
}

void register_thread() {
  Slot& slot = claim_slot();
  slot.signalled = false;
  slot.remote_call = {};
  slot.yielding[channel::kThreadSide] = 0;
  slot.clock = slot.busy = slot.traps = slot.store_count = slot.watch_count = 0;
  slot.pid = static_cast<int>(sys(SYS_getpid));
  slot.tid = static_cast<int>(sys(SYS_gettid));
  slot.image = session.image;
  slot.rank = session.rank;
  slot.saw_real_clocks = !session.joined_at_load;
  slot.program = session.program;
  if (self.parent != nullptr) {
    slot.cores = self.parent->cores;
  } else {
    slot.cores = {};
    sys(SYS_sched_getaffinity, 0, sizeof slot.cores, &slot.cores);
  }
  self.slot = &slot;

  if (holds_signals()) slot.signalled = true;
  arrive(slot);
  trap_rdtsc(true);
  reset_cpu_meter();
  start_spin_timers();
}

__attribute__((destructor)) void on_exit_of_process() {
  if (in_lockstep()) notify(Op::kExiting);
}

channel::Reply submit(Slot& slot) {
  ++self.activity;
  hand_back(slot);
  channel::yield_until_owner(slot, channel::kThreadSide);
  await_time_slice(slot);
  return slot.reply;
}

}  // namespace

TimeSlice::TimeSlice(CpuTime cpu_time) {
  const bool outermost = self.shim_depth++ == 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!outermost) return;
  starts_meter_ = self.slot == nullptr || stop_cpu_meter(Entry::kCall);
  SlotState held = SlotState::kInProgram;
  if (self.slot == nullptr) {
    register_thread();
  } else if (!self.slot->state.compare_exchange_strong(held, SlotState::kInShim)) {
    arrive(*self.slot);
  }
  if (cpu_time == CpuTime::kKeep || settings().cpu_scale == 0) return;
  const Picoseconds computed = take_cpu_time();
  self.slot->clock += computed;
  self.slot->busy += computed;
}

TimeSlice::~TimeSlice() {
  if (self.shim_depth == 1 && !self.outside) {
    self.slot->state.store(SlotState::kInProgram, std::memory_order_release);
  }
  if (starts_meter_) start_cpu_meter();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool outermost = --self.shim_depth == 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (outermost && self.slot->signalled.load(std::memory_order_relaxed)) deliver_held_signals();
}

channel::Reply call(Op op, std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d) {
  const TimeSlice slice;
  self.slot->request.op = op;
  self.slot->request.args = {a, b, c, d};
  return submit(*self.slot);
}

std::int64_t notify(Op notice, std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d) {
  const TimeSlice slice;
  const std::int64_t result = call(notice, a, b, c, d).result;
  --self.activity;
  return result;
}

WakeReason park(const channel::Wait& wait) {
  const TimeSlice slice;
  self.slot->request.op = Op::kWait;
  self.slot->request.wait = wait;
  const auto woke = static_cast<WakeReason>(submit(*self.slot).result);
  self.slot->watch_count = 0;
  expect_spin();
  return woke;
}

channel::Wait waiting_in(const char* what, Moment deadline) {
  channel::Wait wait{.deadline = deadline};
  copy_text(wait.what, what);
  return wait;
}

Moment local_time() {
  const TimeSlice slice;
  return self.slot->clock + Moment{session.channel->skipped_s} * channel::kSecond;
}

void charge(Picoseconds cost, Picoseconds quantum) {
  const TimeSlice slice;
  ++self.activity;
  self.slot->clock += cost;
  if (self.slot->clock - self.slot->model_now > quantum) catch_up();
}

void spend(Picoseconds cost) {
  const TimeSlice slice;
  self.slot->busy += cost;
  charge(cost);
}

void catch_up() {
  const TimeSlice slice;
  if (self.slot->clock > self.slot->model_now) park({.deadline = local_time()});
}

void leave_lockstep(channel::Leaving why) {
  const TimeSlice slice;
  expect_no_spin();
  call(Op::kLeave, static_cast<std::uint64_t>(why));
  self.outside = true;
}

void resync(channel::Leaving why) {
  leave_lockstep(why);
  const TimeSlice slice;
}

void serve_remote_call_outside() {
  // A thread that is arriving finds the remote_call by itself.
  if (self.slot == nullptr || self.shim_depth > 0) return;
  Slot& slot = *self.slot;
  if (slot.owner != channel::kThreadSide || slot.remote_call.kind == RemoteCall::Kind::kNone)
    return;
  slot.remote_call.result = run(slot.remote_call);
  hand_back(slot);
}

}  // namespace hblsim::preload
