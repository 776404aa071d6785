// Mutexes, spin locks, read-write locks, semaphores and once. libc keeps each one's state; the shim
// only tries where libc would sleep, and parks.
#include <semaphore.h>

#include <cstring>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/sync.h"

namespace hblsim::preload {

using channel::Key;

// Here and below, glibc's layouts say whether an object is shared between processes.
Key key_of(const pthread_mutex_t* mutex) {
  return key_of(mutex, (mutex->__data.__kind & 128) != 0);
}

namespace {

Key key_of(const pthread_rwlock_t* lock) {
  return preload::key_of(lock, lock->__data.__shared != 0);
}

Key key_of(const sem_t* semaphore) {
  int shared = 0;
  std::memcpy(&shared, semaphore->__size + 8, sizeof shared);
  return preload::key_of(semaphore, shared != 0);
}

// `attempt` gives EBUSY while the lock is held.
template <class Attempt>
int acquire(Key key, const char* what, clockid_t clock, const timespec* limit, Attempt attempt) {
  { const TimeSlice slice; }
  int result = attempt();
  if (result != EBUSY) return result;
  if (!is_simulated(clock) || (limit != nullptr && limit->tv_sec >= 0 && !is_valid(limit))) {
    return EINVAL;
  }
  const int error = block_on(key, what, deadline_at(clock, limit), OnSignal::kGoOn, [&] {
    result = attempt();
    return result != EBUSY;
  });
  if (error != 0) note_empty_poll();
  return error != 0 ? error : result;
}

int after_try(int result) {
  if (result != 0 && in_lockstep()) note_empty_poll();
  return result;
}

// The key is taken beforehand, because the lock may be freed as soon as it is released.
template <class Release>
int release(Key key, Release unlock) {
  if (!in_lockstep()) return unlock();
  { const TimeSlice slice; }
  const int result = unlock();
  wake(key);
  note_free_call();
  return result;
}

int lock_mutex(pthread_mutex_t* mutex, clockid_t clock, const timespec* limit) {
  return acquire(preload::key_of(mutex), "a mutex", clock, limit, [&] {
    const int result = REAL(pthread_mutex_trylock)(mutex);
    const bool checks = (mutex->__data.__kind & 3) == PTHREAD_MUTEX_ERRORCHECK;
    return result == EBUSY && checks && mutex->__data.__owner == self.slot->tid ? EDEADLK : result;
  });
}

int lock_rwlock(pthread_rwlock_t* lock, bool write, clockid_t clock, const timespec* limit) {
  return acquire(key_of(lock), "a read-write lock", clock, limit, [&] {
    if (lock->__data.__cur_writer == self.slot->tid) return EDEADLK;
    return write ? REAL(pthread_rwlock_trywrlock)(lock) : REAL(pthread_rwlock_tryrdlock)(lock);
  });
}

int take_semaphore(sem_t* semaphore, clockid_t clock, const timespec* limit) {
  if (!is_simulated(clock) || (limit != nullptr && limit->tv_sec >= 0 && !is_valid(limit))) {
    return fail(EINVAL);
  }
  { const TimeSlice slice; }
  const int error = block_on(key_of(semaphore), "a semaphore", deadline_at(clock, limit),
                             limit == nullptr ? OnSignal::kMayRestart : OnSignal::kFail,
                             [&] { return REAL(sem_trywait)(semaphore) == 0; });
  if (error == ETIMEDOUT) note_empty_poll();
  return error == 0 ? 0 : fail(error);
}

}  // namespace

HOOK(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
  return in_lockstep() ? lock_mutex(mutex, CLOCK_REALTIME, nullptr)
                       : REAL(pthread_mutex_lock)(mutex);
}

HOOK(int, pthread_mutex_timedlock, (pthread_mutex_t * mutex, const timespec* limit)) {
  return in_lockstep() ? lock_mutex(mutex, CLOCK_REALTIME, limit)
                       : REAL(pthread_mutex_timedlock)(mutex, limit);
}

HOOK(int, pthread_mutex_clocklock,
     (pthread_mutex_t * mutex, clockid_t clock, const timespec* limit)) {
  return in_lockstep() ? lock_mutex(mutex, clock, limit)
                       : REAL(pthread_mutex_clocklock)(mutex, clock, limit);
}

HOOK(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
  return after_try(REAL(pthread_mutex_trylock)(mutex));
}

HOOK(int, pthread_mutex_unlock, (pthread_mutex_t * mutex)) {
  return release(key_of(mutex), [&] { return REAL(pthread_mutex_unlock)(mutex); });
}

// A spin lock does not record whether it is shared.
HOOK(int, pthread_spin_lock, (pthread_spinlock_t * lock)) {
  if (!in_lockstep()) return REAL(pthread_spin_lock)(lock);
  return acquire(key_of(lock, true), "a spin lock", CLOCK_REALTIME, nullptr,
                 [&] { return REAL(pthread_spin_trylock)(lock); });
}

HOOK(int, pthread_spin_trylock, (pthread_spinlock_t * lock)) {
  return after_try(REAL(pthread_spin_trylock)(lock));
}

HOOK(int, pthread_spin_unlock, (pthread_spinlock_t * lock)) {
  return release(key_of(lock, true), [&] { return REAL(pthread_spin_unlock)(lock); });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RWLOCK_HOOKS(mode, write)                                                                 \
  HOOK(int, pthread_rwlock_##mode##lock, (pthread_rwlock_t * lock)) {                             \
    return in_lockstep() ? lock_rwlock(lock, write, CLOCK_REALTIME, nullptr)                      \
                         : REAL(pthread_rwlock_##mode##lock)(lock);                               \
  }                                                                                               \
  HOOK(int, pthread_rwlock_timed##mode##lock, (pthread_rwlock_t * lock, const timespec* limit)) { \
    return in_lockstep() ? lock_rwlock(lock, write, CLOCK_REALTIME, limit)                        \
                         : REAL(pthread_rwlock_timed##mode##lock)(lock, limit);                   \
  }                                                                                               \
  HOOK(int, pthread_rwlock_clock##mode##lock,                                                     \
       (pthread_rwlock_t * lock, clockid_t clock, const timespec* limit)) {                       \
    return in_lockstep() ? lock_rwlock(lock, write, clock, limit)                                 \
                         : REAL(pthread_rwlock_clock##mode##lock)(lock, clock, limit);            \
  }                                                                                               \
  HOOK(int, pthread_rwlock_try##mode##lock, (pthread_rwlock_t * lock)) {                          \
    return after_try(REAL(pthread_rwlock_try##mode##lock)(lock));                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)
RWLOCK_HOOKS(rd, false)
RWLOCK_HOOKS(wr, true)

HOOK(int, pthread_rwlock_unlock, (pthread_rwlock_t * lock)) {
  return release(key_of(lock), [&] { return REAL(pthread_rwlock_unlock)(lock); });
}

HOOK(int, sem_wait, (sem_t * semaphore)) {
  return in_lockstep() ? take_semaphore(semaphore, CLOCK_REALTIME, nullptr)
                       : REAL(sem_wait)(semaphore);
}

HOOK(int, sem_timedwait, (sem_t * semaphore, const timespec* limit)) {
  return in_lockstep() ? take_semaphore(semaphore, CLOCK_REALTIME, limit)
                       : REAL(sem_timedwait)(semaphore, limit);
}

HOOK(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* limit)) {
  return in_lockstep() ? take_semaphore(semaphore, clock, limit)
                       : REAL(sem_clockwait)(semaphore, clock, limit);
}

HOOK(int, sem_trywait, (sem_t * semaphore)) { return after_try(REAL(sem_trywait)(semaphore)); }

HOOK(int, sem_post, (sem_t * semaphore)) {
  return release(key_of(semaphore), [&] { return REAL(sem_post)(semaphore); });
}

HOOK(int, pthread_once, (pthread_once_t * once, void (*initialise)())) {
  constexpr int kRunning = 1;
  constexpr int kDone = 2;
  const auto state = [&] { return __atomic_load_n(once, __ATOMIC_ACQUIRE); };
  if (!in_lockstep() || (state() & kDone) != 0) return REAL(pthread_once)(once, initialise);
  const Key key = key_of(once, false);
  block_on(key, "pthread_once", channel::kNever, OnSignal::kGoOn,
           [&] { return (state() & kRunning) == 0; });
  const int result = REAL(pthread_once)(once, initialise);
  wake(key);
  return result;
}

}  // namespace hblsim::preload
