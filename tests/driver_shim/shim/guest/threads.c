// Cases named alike_* must pass both on Linux and in lockstep.
#include <linux/futex.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/driver_shim/shim/guest/case.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin_lock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int counter;
static atomic_int flag;

// Loses counts unless the caller keeps the others out while it sleeps.
static void count_slowly(void) {
  const int before = counter;
  usleep(50);
  counter = before + 1;
}

#define LOCK_CASE(name, set_up, lock, unlock) \
  static void* name##_worker(void* unused) {  \
    for (int i = 0; i < 10; ++i) {            \
      CHECK((lock) == 0);                     \
      count_slowly();                         \
      CHECK((unlock) == 0);                   \
    }                                         \
    return unused;                            \
  }                                           \
  CASE(name) {                                \
    CHECK((set_up) == 0);                     \
    in_four_threads(name##_worker);           \
    CHECK(counter == 40);                     \
  }

static int take_flag(void) {
  while (atomic_exchange(&flag, 1) != 0) __builtin_ia32_pause();
  return 0;
}

LOCK_CASE(alike_mutex, counter, pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex))
LOCK_CASE(alike_spin_lock, pthread_spin_init(&spin_lock, 0), pthread_spin_lock(&spin_lock),
          pthread_spin_unlock(&spin_lock))
LOCK_CASE(alike_rwlock, counter, pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock))
LOCK_CASE(alike_semaphore, sem_init(&semaphore, 0, 1), sem_wait(&semaphore), sem_post(&semaphore))
LOCK_CASE(alike_home_made_spin_lock, counter, take_flag(), atomic_exchange(&flag, 0) - 1)

static void* go_in_order(void* number) {
  pthread_mutex_lock(&mutex);
  for (int round = 0; round < 20; ++round) {
    while (counter % 4 != (intptr_t)number) CHECK(pthread_cond_wait(&condition, &mutex) == 0);
    ++counter;
    pthread_cond_broadcast(&condition);
  }
  pthread_mutex_unlock(&mutex);
  return NULL;
}

CASE(alike_condition_variable) {
  in_four_threads(go_in_order);
  CHECK(counter == 80);
}

static void* time_out(void* unused) {
  const int64_t start = now_ns();
  struct timespec limit = from_now(CLOCK_REALTIME, 5 * kMs);
  CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
  CHECK(pthread_mutex_timedlock(&mutex, &limit) == ETIMEDOUT);
  limit = from_now(CLOCK_MONOTONIC, 5 * kMs);
  CHECK(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &limit) == ETIMEDOUT);
  limit = from_now(CLOCK_REALTIME, 5 * kMs);
  CHECK(sem_timedwait(&semaphore, &limit) == -1 && errno == ETIMEDOUT);
  CHECK(now_ns() - start >= 15 * kMs);
  return unused;
}

CASE(alike_timed_waits) {
  sem_init(&semaphore, 0, 0);
  pthread_mutex_lock(&mutex);
  pthread_rwlock_wrlock(&rwlock);
  finish_thread(start_thread(time_out, NULL));

  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&condition, &attributes);
  const int64_t start = now_ns();
  const struct timespec limit = from_now(CLOCK_MONOTONIC, 5 * kMs);
  CHECK(pthread_cond_timedwait(&condition, &mutex, &limit) == ETIMEDOUT);
  CHECK(now_ns() - start >= 5 * kMs && pthread_mutex_trylock(&mutex) == EBUSY);
}

CASE(alike_error_checking_mutex) {
  static pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
  CHECK(pthread_mutex_lock(&checking) == 0);
  CHECK(pthread_mutex_lock(&checking) == EDEADLK);
}

static void* meet(void* unused) {
  for (int round = 1; round <= 10; ++round) {
    ++flag;
    const int result = pthread_barrier_wait(&barrier);
    CHECK(flag == 4 * round);
    if (result == PTHREAD_BARRIER_SERIAL_THREAD) ++counter;
    pthread_barrier_wait(&barrier);
  }
  return unused;
}

CASE(alike_barrier) {
  CHECK(pthread_barrier_init(&barrier, NULL, 4) == 0);
  in_four_threads(meet);
  CHECK(counter == 10 && pthread_barrier_destroy(&barrier) == 0);
}

static void* do_once(void* unused) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, count_slowly);
  CHECK(counter == 1);
  return unused;
}

CASE(alike_once) { in_four_threads(do_once); }

static void* raise_flag(void* unused) {
  usleep(2000);
  pthread_mutex_lock(&mutex);
  flag = 1;
  pthread_mutex_unlock(&mutex);
  syscall(SYS_futex, &flag, FUTEX_WAKE_PRIVATE, 1);
  return unused;
}

CASE(alike_futex) {
  const struct timespec limit = {0, kMs};
  CHECK(syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 1, NULL) == -1 && errno == EAGAIN);
  CHECK(syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, &limit) == -1 && errno == ETIMEDOUT);
  const pthread_t thread = start_thread(raise_flag, NULL);
  while (flag == 0) syscall(SYS_futex, &flag, FUTEX_WAIT_PRIVATE, 0, NULL);
  finish_thread(thread);
}

__attribute__((noinline)) static int read_flag(void) { return flag; }

static int read_flag_under_lock(void) {
  pthread_mutex_lock(&mutex);
  const int value = flag;
  pthread_mutex_unlock(&mutex);
  return value;
}

#define SPIN_CASE(name, done)                                \
  CASE(name) {                                               \
    const pthread_t thread = start_thread(raise_flag, NULL); \
    while (!(done)) continue;                                \
    finish_thread(thread);                                   \
  }
SPIN_CASE(alike_spin_on_a_flag, flag)
SPIN_CASE(alike_spin_through_a_call, read_flag())
SPIN_CASE(alike_spin_with_a_lock, read_flag_under_lock())
SPIN_CASE(alike_spin_with_a_yield, sched_yield() + flag)
SPIN_CASE(alike_spin_with_a_clock, now_ns() < 0 || flag)
SPIN_CASE(flawed_spin_that_counts, ++*(volatile int*)&counter == -1 || flag)

static void unlock_mutex(void* unused) { CHECK(pthread_mutex_unlock(&mutex) == 0 && !unused); }

static void* wait_for_ever(void* kind) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  if (kind == (void*)0) sleep(1000);
  if (kind == (void*)1) CHECK(read(ends[0], &counter, 1) == 2);
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(unlock_mutex, NULL);
  for (;;) pthread_cond_wait(&condition, &mutex);
  pthread_cleanup_pop(1);
}

CASE(alike_cancellation) {
  for (intptr_t kind = 0; kind < 3; ++kind) {
    const pthread_t thread = start_thread(wait_for_ever, (void*)kind);
    usleep(1000);
    CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY);
    CHECK(pthread_cancel(thread) == 0 && finish_thread(thread) == PTHREAD_CANCELED);
  }
  CHECK(pthread_mutex_trylock(&mutex) == 0);
}

static void* outlive_main(void* main_thread) {
  finish_thread((pthread_t)main_thread);
  usleep(1000);
  puts("the last thread ends");
  return NULL;
}

CASE(alike_main_thread_exits_first) {
  start_thread(outlive_main, (void*)pthread_self());
  pthread_exit(NULL);
}

CASE(alike_semaphore_between_processes) {
  sem_t* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(sem_init(&shared[0], 1, 0) == 0 && sem_init(&shared[1], 1, 0) == 0);
  const pid_t child = fork();
  for (int i = 0; i < 20; ++i) {
    CHECK(sem_post(&shared[child == 0]) == 0 && sem_wait(&shared[child != 0]) == 0);
  }
  if (child == 0) _exit(0);
  CHECK(finish_process(child) == 0);
}

static void* lock_stream(void* unused) {
  flockfile(stdout);
  count_slowly();
  funlockfile(stdout);
  return unused;
}

// libc sleeps on this lock by itself.
CASE(alike_stream_lock) {
  in_four_threads(lock_stream);
  CHECK(counter == 4);
}
