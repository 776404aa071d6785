// Every lock, condition, barrier, semaphore and join of libc, C11, C++ and OpenMP sleeps here.
#include "driver_shim/preload/futexes.h"

#include <algorithm>
#include <span>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/clocks.h"

namespace hblsim::preload {
namespace {

using channel::Key;

constexpr const char* kWhat = "a lock, condition or join (futex)";

std::array<std::atomic<std::uint32_t>, 509> private_waiters;

bool is_shared(Key key) { return (key & channel::kSharedKey) != 0; }

std::atomic<std::uint32_t>& waiters(Key key) {
  return is_shared(key) ? session.channel->shared_key_waiters[key % 4096 / 4]
                        : private_waiters[key % private_waiters.size()];
}

std::uint32_t read(const std::uint32_t* word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }

long wait_on(const std::uint32_t* word, std::uint32_t value, Key key, Moment deadline) {
  if (read(word) != value) return -EAGAIN;
  // Even a wait that has expired takes time, or a loop of them would stop the clock.
  channel::Wait wait = waiting_in(kWhat, std::max(deadline, local_time() + settings().syscall));
  wait.key = key;
  // Linux itself changes a shared word when a thread ends, and so may a program outside lockstep.
  wait.on_io = wait.retest = is_shared(key);
  const std::uint64_t handled = signals_handled();
  note_progress();
  // A thread that is cancelled here leaves the count high, which costs only speed.
  count_waiter(key, 1);
  WakeReason reason = park(wait);
  wait.again = true;
  while (reason == WakeReason::kEvent && read(word) == value && signals_handled() == handled) {
    reason = park(wait);
  }
  count_waiter(key, -1);
  if (reason == WakeReason::kKey) return 0;
  if (reason == WakeReason::kDeadline) return -ETIMEDOUT;
  const bool restarts = deadline == channel::kNoDeadline && last_handler_restarts();
  return signals_handled() != handled && !restarts ? -EINTR : 0;
}

// A mutex with priority inheritance, which Linux locks on the caller's behalf.
long lock_inheriting(std::uint32_t* word, int flags, Key key, Moment deadline) {
  channel::Wait wait = waiting_for_io(kWhat, deadline);
  wait.key = key;
  long result = 0;
  count_waiter(key, 1);
  const int error = block(wait, OnSignal::kGoOn, [&] {
    result = sys(SYS_futex, word, FUTEX_TRYLOCK_PI | flags);
    return result != -EAGAIN;
  });
  count_waiter(key, -1);
  return error != 0 ? -error : result;
}

long futex(const SystemCall& call) {
  auto* const word = call.arg<std::uint32_t*>(0);
  const int operation = call.arg<int>(1);
  const auto value = call.arg<std::uint32_t>(2);
  const auto* limit = call.arg<const timespec*>(3);
  const bool shared = (operation & FUTEX_PRIVATE_FLAG) == 0;
  const int command = operation & FUTEX_CMD_MASK;
  const Key key = key_of(word, shared);
  const bool locks = command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
  { const TimeSlice slice; }
  if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || locks) {
    if (call.args[0] % sizeof *word != 0 || !is_valid(limit)) return -EINVAL;
    const bool realtime = (operation & FUTEX_CLOCK_REALTIME) != 0 || command == FUTEX_LOCK_PI;
    const Moment deadline = command == FUTEX_WAIT
                                ? deadline_after(limit)
                                : deadline_at(realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC, limit);
    return locks ? lock_inheriting(word, operation & FUTEX_PRIVATE_FLAG, key, deadline)
                 : wait_on(word, value, key, deadline);
  }
  // Some waiters may be asleep in Linux. Those that a requeue would move are woken instead.
  const long result = call.run();
  if (result < 0 || command == FUTEX_TRYLOCK_PI) return result;
  if (command == FUTEX_WAKE_OP) wake(key_of(call.arg<void*>(4), shared));
  const int most = static_cast<int>(std::min<std::uint32_t>(value, INT_MAX));
  // An unlock wakes all who wait for the lock, for the cost of one wake-up.
  const int woken = wake(key, command == FUTEX_WAKE && !self.unlocking ? most : INT_MAX);
  if (command == FUTEX_UNLOCK_PI) return 0;
  return std::min<long>(result + woken, std::max<long>(result, most));
}

// It has no one key, so it tests its words whenever waiters are retested.
long wait_on_any(const SystemCall& call) {
  const std::span words(call.arg<const futex_waitv*>(0), call.arg<unsigned>(1));
  const auto* limit = call.arg<const timespec*>(3);
  const auto clock = call.arg<clockid_t>(4);
  if (words.empty() || words.size() > FUTEX_WAITV_MAX || !is_valid(limit) ||
      (limit != nullptr && clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)) {
    return -EINVAL;
  }
  auto changed = words.end();
  const auto any_changed = [&] {
    changed = std::ranges::find_if(words, [](const futex_waitv& entry) {
      return read(reinterpret_cast<const std::uint32_t*>(entry.uaddr)) != entry.val;
    });
    return changed != words.end();
  };
  if (any_changed()) return -EAGAIN;
  const int error =
      block(waiting_for_io(kWhat, deadline_at(clock, limit)), OnSignal::kMayRestart, any_changed);
  if (error == ETIMEDOUT) note_empty_poll();
  return error != 0 ? -error : changed - words.begin();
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
  // Keys of shared objects can coincide, so all their waiters are woken.
  return static_cast<int>(call(Op::kWake, key, is_shared(key) ? INT_MAX : most).result);
}

Served serve_futex_call(SystemCall& call) {
  if (call.number == SYS_futex && in_lockstep()) return futex(call);
  if (call.number == SYS_futex_waitv && in_lockstep()) return wait_on_any(call);
  return {};
}

}  // namespace hblsim::preload
