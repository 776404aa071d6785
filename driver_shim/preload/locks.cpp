// A lock that is free makes no system call, yet a loop that only takes or tries locks must let time
// pass. And a spin lock never sleeps. libc keeps each lock's state.
#include <pthread.h>
#include <semaphore.h>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/futexes.h"
#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

int after_try(int result) {
  if (result != 0 && in_lockstep()) note_empty_poll();
  return result;
}

template <class Lock>
int release(int (*unlock)(Lock*), Lock* lock) {
  self.unlocking = true;
  const int result = unlock(lock);
  self.unlocking = false;
  if (in_lockstep()) note_free_call();
  return result;
}

}  // namespace

HOOK(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
  return after_try(REAL(pthread_mutex_trylock)(mutex));
}

HOOK(int, pthread_mutex_unlock, (pthread_mutex_t * mutex)) {
  return release(REAL(pthread_mutex_unlock), mutex);
}

HOOK(int, pthread_rwlock_tryrdlock, (pthread_rwlock_t * lock)) {
  return after_try(REAL(pthread_rwlock_tryrdlock)(lock));
}

HOOK(int, pthread_rwlock_trywrlock, (pthread_rwlock_t * lock)) {
  return after_try(REAL(pthread_rwlock_trywrlock)(lock));
}

HOOK(int, pthread_rwlock_unlock, (pthread_rwlock_t * lock)) {
  return release(REAL(pthread_rwlock_unlock), lock);
}

HOOK(int, sem_trywait, (sem_t * semaphore)) { return after_try(REAL(sem_trywait)(semaphore)); }

HOOK(int, sem_post, (sem_t * semaphore)) { return release(REAL(sem_post), semaphore); }

HOOK(int, pthread_tryjoin_np, (pthread_t thread, void** result)) {
  return after_try(REAL(pthread_tryjoin_np)(thread, result));
}

// A spin lock does not record whether it is shared.
HOOK(int, pthread_spin_lock, (pthread_spinlock_t * lock)) {
  if (!in_lockstep()) return REAL(pthread_spin_lock)(lock);
  const auto attempt = [&] { return REAL(pthread_spin_trylock)(lock) == 0; };
  if (attempt()) return 0;
  channel::Wait wait = waiting_in("a spin lock");
  wait.key = key_of(lock, true);
  wait.retest = true;
  count_waiter(wait.key, 1);
  block(wait, OnSignal::kGoOn, attempt);
  count_waiter(wait.key, -1);
  return 0;
}

HOOK(int, pthread_spin_trylock, (pthread_spinlock_t * lock)) {
  return after_try(REAL(pthread_spin_trylock)(lock));
}

HOOK(int, pthread_spin_unlock, (pthread_spinlock_t * lock)) {
  const int result = REAL(pthread_spin_unlock)(lock);
  if (in_lockstep()) {
    wake(key_of(lock, true));
    note_free_call();
  }
  return result;
}

}  // namespace hblsim::preload
