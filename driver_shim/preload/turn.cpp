#include "driver_shim/preload/turn.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unwind.h>

#include <climits>
#include <csignal>
#include <cstddef>
#include <cstring>

#include "driver_shim/channel/hand_off.h"
#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/signals.h"
#include "driver_shim/preload/spin.h"

namespace hblsim::preload {

using channel::Errand;
using channel::Presence;
using channel::Slot;

constinit thread_local ThisThread self;

namespace {

pthread_key_t exit_key;

template <std::size_t kBytes>
void copy_text(channel::Text<kBytes>& into, const char* text) {
  const std::size_t length = strnlen(text, kBytes - 1);
  std::memcpy(into.data(), text, length);
  into[length] = '\0';
}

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

long run(const Errand& errand) {
  const auto [a, b] = errand.args;
  switch (errand.kind) {
    case Errand::Kind::kOpen:
      return open_simulator_fd(static_cast<int>(a), static_cast<int>(b));
    case Errand::Kind::kIdentify: {
      struct stat status {};
      const bool is_pipe = sys(SYS_fstat, a, &status) == 0 && S_ISFIFO(status.st_mode);
      return is_pipe ? static_cast<long>(status.st_ino) : -EBADF;
    }
    case Errand::Kind::kBacktrace:
      return collect_backtrace();
    case Errand::Kind::kCopyOut:
      return copy_through_bounce(SYS_pwrite64, a, b);
    case Errand::Kind::kCopyIn:
      return copy_through_bounce(SYS_pread64, a, b);
    case Errand::Kind::kCheckMapped:
      return sys(SYS_madvise, a & ~0xfffUL, b + (a & 0xfff), MADV_POPULATE_WRITE);
    case Errand::Kind::kNone:
      break;
  }
  return -EINVAL;
}

void hand_back(Slot& slot) { channel::give_turn(slot, channel::kSimulatorsTurn); }

void exit_if_orphaned() {
  const int file = open_simulator_fd(session.channel_fd, O_PATH | O_CLOEXEC);
  if (file == -ENOENT) sys(SYS_kill, sys(SYS_getpid), SIGKILL);
  if (file >= 0) sys(SYS_close, file);
}

void await_turn(Slot& slot) {
  for (;;) {
    while (slot.turn.load(std::memory_order_acquire) == channel::kSimulatorsTurn) {
      if (channel::futex_wait(slot.turn, channel::kSimulatorsTurn, 1'000'000) == -ETIMEDOUT) {
        exit_if_orphaned();
      }
    }
    if (slot.errand.kind == Errand::Kind::kNone) return;
    slot.errand.result = run(slot.errand);
    hand_back(slot);
  }
}

void arrive(Slot& slot) {
  self.stepped_outside = false;
  slot.turn = channel::kSimulatorsTurn;
  slot.presence = Presence::kArriving;
  channel::ring(session.channel->attention);
  await_turn(slot);
}

Slot& claim_slot() {
  auto& slots = session.channel->slots;
  do {
    for (Slot& slot : slots) {
      Presence vacant = Presence::kVacant;
      if (slot.presence.compare_exchange_strong(vacant, Presence::kClaimed)) return slot;
    }
  } while (slots.grow() != nullptr);
  die("a run can have at most %zu threads", slots.entries.size());
}

void enrol() {
  Slot& slot = claim_slot();
  slot.signalled = false;
  slot.errand = {};
  slot.yielding[channel::kThreadsTurn] = 0;
  slot.clock = slot.traps = slot.store_count = slot.watch_count = 0;
  slot.pid = static_cast<int>(sys(SYS_getpid));
  slot.tid = static_cast<int>(sys(SYS_gettid));
  slot.pthread = pthread_self();
  slot.image = session.image;
  slot.rank = session.rank;
  slot.saw_real_clocks = !session.joined_at_load;
  copy_text(slot.program, program_invocation_short_name);
  self.slot = &slot;

  unblock_reserved_signals();
  arrive(slot);
  trap_rdtsc(true);
  start_spin_timers();
  pthread_setspecific(exit_key, reinterpret_cast<void*>(1));
}

// Waits for the last round of destructors, so that the program's own run in turn.
void on_thread_exit(void* rounds_so_far) {
  const auto round = reinterpret_cast<std::uintptr_t>(rounds_so_far);
  if (round < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
    pthread_setspecific(exit_key, reinterpret_cast<void*>(round + 1));
    return;
  }
  stop_spin_timers();
  step_outside();
  self.retired = true;
}

__attribute__((destructor)) void on_exit_of_process() {
  if (in_lockstep()) notify(Op::kExiting);
}

channel::Reply submit(Slot& slot) {
  ++self.activity;
  hand_back(slot);
  channel::yield_for_turn(slot, channel::kThreadsTurn);
  await_turn(slot);
  return slot.reply;
}

}  // namespace

Turn::Turn() {
  const bool outermost = self.shim_depth++ == 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!outermost) return;
  Presence held = Presence::kInProgram;
  if (self.slot == nullptr) {
    enrol();
  } else if (!self.slot->presence.compare_exchange_strong(held, Presence::kInShim)) {
    arrive(*self.slot);
  }
}

Turn::~Turn() {
  if (self.shim_depth == 1 && !self.stepped_outside) {
    self.slot->presence.store(Presence::kInProgram, std::memory_order_release);
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool outermost = --self.shim_depth == 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (outermost && self.slot->signalled.load(std::memory_order_relaxed)) deliver_held_signals();
}

channel::Reply call(Op op, std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d) {
  const Turn turn;
  self.slot->request.op = op;
  self.slot->request.args = {a, b, c, d};
  return submit(*self.slot);
}

void notify(Op notice, std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  const Turn turn;
  call(notice, a, b, c);
  --self.activity;
}

Woke park(const channel::Wait& wait) {
  const Turn turn;
  self.slot->request.op = Op::kWait;
  self.slot->request.wait = wait;
  const auto woke = static_cast<Woke>(submit(*self.slot).result);
  self.slot->watch_count = 0;
  expect_spin();
  return woke;
}

channel::Wait waiting_in(const char* what, Picoseconds deadline) {
  channel::Wait wait{.deadline = deadline};
  copy_text(wait.what, what);
  return wait;
}

Picoseconds local_time() {
  const Turn turn;
  return self.slot->clock;
}

void charge(Picoseconds cost, Picoseconds quantum) {
  const Turn turn;
  ++self.activity;
  self.slot->clock += cost;
  if (self.slot->clock - self.slot->model_now > quantum) catch_up();
}

void catch_up() {
  const Turn turn;
  if (self.slot->clock > self.slot->model_now) park({.deadline = self.slot->clock});
}

void step_outside(channel::Leaving why) {
  const Turn turn;
  expect_no_spin();
  call(Op::kLeave, static_cast<std::uint64_t>(why));
  self.stepped_outside = true;
}

void let_others_settle(channel::Leaving why) {
  step_outside(why);
  const Turn turn;
}

void run_errand_out_of_turn() {
  // A thread that is arriving finds the errand by itself.
  if (self.slot == nullptr || self.shim_depth > 0) return;
  Slot& slot = *self.slot;
  if (slot.turn != channel::kThreadsTurn || slot.errand.kind == Errand::Kind::kNone) return;
  slot.errand.result = run(slot.errand);
  hand_back(slot);
}

void prepare_thread_exits() { pthread_key_create(&exit_key, on_thread_exit); }

void forget_slot() { self = {}; }

}  // namespace hblsim::preload
