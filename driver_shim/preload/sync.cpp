// Futexes, condition variables and barriers.
#include "driver_shim/preload/sync.h"

#include <cstdarg>
#include <new>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

using channel::Key;

std::array<std::atomic<std::uint32_t>, 509> private_waiters;

std::atomic<std::uint32_t>& waiters(Key key) {
  return (key & channel::kSharedKey) != 0 ? session.channel->shared_key_waiters
                                          : private_waiters[key % private_waiters.size()];
}

// glibc keeps a condition variable's attributes in the low bits of this field.
bool is_shared(const pthread_cond_t* condition) { return (condition->__data.__wrefs & 1) != 0; }
clockid_t clock_of(const pthread_cond_t* condition) {
  return (condition->__data.__wrefs & 2) != 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

int wait_for_condition(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                       const timespec* limit) {
  if (!is_simulated(clock) || (limit != nullptr && limit->tv_sec >= 0 && !is_valid(limit))) {
    return EINVAL;
  }
  pthread_testcancel();
  channel::Wait wait = waiting_in("a condition variable", deadline_at(clock, limit));
  wait.key = key_of(condition, is_shared(condition));
  wait.unlocked = key_of(mutex);
  note_progress();
  WakeReason woke = WakeReason::kDeadline;
  {
    const TimeSlice slice;
    if (const int error = REAL(pthread_mutex_unlock)(mutex); error != 0) return error;
    // Even a wait that has expired takes time, or a loop of them would stop the clock.
    wait.deadline = std::max(wait.deadline, local_time() + settings().syscall);
    count_waiter(wait.key, 1);
    woke = park(wait);
    count_waiter(wait.key, -1);
  }
  if (const int error = pthread_mutex_lock(mutex); error != 0) return error;
  if (woke == WakeReason::kSignal) pthread_testcancel();
  return woke == WakeReason::kDeadline ? ETIMEDOUT : 0;
}

long futex_wait(std::uint32_t* word, std::uint32_t value, Key key, Picoseconds deadline) {
  const auto changed = [&] { return __atomic_load_n(word, __ATOMIC_SEQ_CST) != value; };
  if (changed()) return -EAGAIN;
  channel::Wait wait = waiting_in("a futex", deadline);
  wait.key = key;
  const std::uint64_t handled = signals_handled();
  note_progress();
  count_waiter(key, 1);
  wait.deadline = std::max(wait.deadline, local_time() + settings().syscall);
  const WakeReason woke = park(wait);
  count_waiter(key, -1);
  if (woke == WakeReason::kDeadline) return -ETIMEDOUT;
  const bool restarts = deadline == channel::kNever && last_handler_restarts();
  return woke == WakeReason::kSignal && signals_handled() != handled && !restarts ? -EINTR : 0;
}

// Keys of shared objects can coincide, so all their waiters are woken.
int most_for(Key key, int most) { return (key & channel::kSharedKey) != 0 ? INT_MAX : most; }

// libc's barrier sleeps where no hook sees it, so ours takes its place in every process of a run.
struct Barrier {
  std::uint32_t round;
  std::atomic<std::uint32_t> arrived;
  std::atomic<std::uint32_t> inside;
  std::uint32_t count;
  int futex_flags;
};
static_assert(sizeof(Barrier) <= sizeof(pthread_barrier_t));

void barrier_futex(Barrier& barrier, int operation, std::uint32_t value) {
  operation |= barrier.futex_flags;
  if (in_lockstep()) {
    futex(&barrier.round, operation, value, nullptr, nullptr, 0);
  } else {
    sys(SYS_futex, &barrier.round, operation, value);
  }
}

}  // namespace

Key key_of(const volatile void* address, bool shared) {
  const auto bits = reinterpret_cast<std::uintptr_t>(address);
  return shared ? channel::kSharedKey | (bits & 0xfff) : bits;
}

void count_waiter(Key key, int change) { waiters(key) += change; }

void forget_waiters() {
  for (auto& count : private_waiters) count = 0;
}

int wake(Key key, int most) {
  if (waiters(key) == 0) return 0;
  return static_cast<int>(call(Op::kWake, key, most_for(key, most)).result);
}

long futex(std::uint32_t* word, int operation, std::uint32_t value, const timespec* limit,
           std::uint32_t* second_word, std::uint32_t third_value) {
  { const TimeSlice slice; }
  const bool shared = (operation & FUTEX_PRIVATE_FLAG) == 0;
  const int command = operation & FUTEX_CMD_MASK;
  if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
    if (word == nullptr || !is_valid(limit)) return word == nullptr ? -EFAULT : -EINVAL;
    const clockid_t clock =
        (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    return futex_wait(word, value, key_of(word, shared),
                      command == FUTEX_WAIT ? deadline_after(limit) : deadline_at(clock, limit));
  }
  // Some waiters may be asleep in the kernel. Those that a requeue would move are woken instead.
  const long result = sys(SYS_futex, word, operation, value, limit, second_word, third_value);
  if (result < 0) return result;
  if (command == FUTEX_WAKE_OP) wake(key_of(second_word, shared));
  const int most = static_cast<int>(std::min<std::uint32_t>(value, INT_MAX));
  const int woken = wake(key_of(word, shared), command == FUTEX_WAKE ? most : INT_MAX);
  return std::min<long>(result + woken, std::max<long>(result, most));
}

HOOK(long, syscall, (long number, ...)) {
  std::array<long, 6> args{};
  va_list list;
  va_start(list, number);
  for (long& arg : args) arg = va_arg(list, long);
  va_end(list);
  const auto [a, b, c, d, e, f] = args;
  if (in_lockstep() && number == SYS_futex) {
    return libc_result(futex(reinterpret_cast<std::uint32_t*>(a), static_cast<int>(b),
                             static_cast<std::uint32_t>(c), reinterpret_cast<timespec*>(d),
                             reinterpret_cast<std::uint32_t*>(e), static_cast<std::uint32_t>(f)));
  }
  if (in_lockstep() && number == SYS_clock_gettime) {
    return clock_gettime(static_cast<clockid_t>(a), reinterpret_cast<timespec*>(b));
  }
  if (in_lockstep() && number == SYS_sched_yield) return sched_yield();
  if (number == SYS_mmap) {
    return reinterpret_cast<long>(map_memory(reinterpret_cast<void*>(a), b, static_cast<int>(c),
                                             static_cast<int>(d), static_cast<int>(e), f));
  }
  if (number == SYS_munmap) return unmap_memory(reinterpret_cast<void*>(a), b);
  return libc_result(sys(number, a, b, c, d, e, f));
}

HOOK(int, pthread_cond_wait, (pthread_cond_t * condition, pthread_mutex_t* mutex)) {
  if (!in_lockstep()) return REAL(pthread_cond_wait)(condition, mutex);
  return wait_for_condition(condition, mutex, CLOCK_REALTIME, nullptr);
}

HOOK(int, pthread_cond_timedwait,
     (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* limit)) {
  if (!in_lockstep()) return REAL(pthread_cond_timedwait)(condition, mutex, limit);
  return wait_for_condition(condition, mutex, clock_of(condition), limit);
}

HOOK(int, pthread_cond_clockwait,
     (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* limit)) {
  if (!in_lockstep()) return REAL(pthread_cond_clockwait)(condition, mutex, clock, limit);
  return wait_for_condition(condition, mutex, clock, limit);
}

// libc is told as well, for threads that began to wait before the process joined.
HOOK(int, pthread_cond_signal, (pthread_cond_t * condition)) {
  const Key key = key_of(condition, is_shared(condition));
  const int error = REAL(pthread_cond_signal)(condition);
  if (in_lockstep()) wake(key, 1);
  return error;
}

HOOK(int, pthread_cond_broadcast, (pthread_cond_t * condition)) {
  const Key key = key_of(condition, is_shared(condition));
  const int error = REAL(pthread_cond_broadcast)(condition);
  if (in_lockstep()) wake(key);
  return error;
}

HOOK(int, pthread_barrier_init,
     (pthread_barrier_t * memory, const pthread_barrierattr_t* attributes, unsigned count)) {
  if (count == 0) return EINVAL;
  int sharing = PTHREAD_PROCESS_PRIVATE;
  if (attributes != nullptr) pthread_barrierattr_getpshared(attributes, &sharing);
  new (memory) Barrier{0, 0, 0, count, sharing == PTHREAD_PROCESS_SHARED ? 0 : FUTEX_PRIVATE_FLAG};
  return 0;
}

HOOK(int, pthread_barrier_wait, (pthread_barrier_t * memory)) {
  Barrier& barrier = *reinterpret_cast<Barrier*>(memory);
  if (in_lockstep()) catch_up();
  ++barrier.inside;
  const std::uint32_t round = __atomic_load_n(&barrier.round, __ATOMIC_SEQ_CST);
  const bool last = ++barrier.arrived == barrier.count;
  if (last) {
    barrier.arrived = 0;
    __atomic_store_n(&barrier.round, round + 1, __ATOMIC_SEQ_CST);
    barrier_futex(barrier, FUTEX_WAKE, INT_MAX);
  }
  while (__atomic_load_n(&barrier.round, __ATOMIC_SEQ_CST) == round) {
    barrier_futex(barrier, FUTEX_WAIT, round);
  }
  --barrier.inside;
  return last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

HOOK(int, pthread_barrier_destroy, (pthread_barrier_t * memory)) {
  while (reinterpret_cast<Barrier*>(memory)->inside != 0) sched_yield();
  return 0;
}

}  // namespace hblsim::preload
