#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "tests/driver_shim/shim/guest/case.h"

static volatile sig_atomic_t caught;
static sigjmp_buf escape;

static void count(int signal) { caught += signal > 0; }

static void handle(int signal, void (*handler)(int), int flags) {
  const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  CHECK(sigaction(signal, &action, NULL) == 0);
}

static sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

// It repeats, since on Linux the first may come before the call that it is to interrupt.
static void start_ticks(void) {
  const struct itimerval every = {{0, 2000}, {0, 2000}};
  CHECK(setitimer(ITIMER_REAL, &every, NULL) == 0);
}

CASE(alike_alarm_interrupts_calls) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  handle(SIGALRM, count, 0);
  CHECK(alarm(100) == 0 && alarm(0) >= 99);
  start_ticks();
  struct timespec left = {100, 0};
  CHECK(nanosleep(&left, &left) == -1 && errno == EINTR && left.tv_sec > 50);
  CHECK(pause() == -1 && errno == EINTR);
  CHECK(poll(NULL, 0, -1) == -1 && errno == EINTR);
  CHECK(read(ends[0], &left, 1) == -1 && errno == EINTR);
  CHECK(caught >= 4);
}

CASE(alike_restarted_calls) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  handle(SIGALRM, count, SA_RESTART);
  start_ticks();
  const pid_t child = fork();
  if (child == 0) _exit(usleep(10000) + (write(ends[1], "x", 1) != 1) + usleep(10000));
  char byte = 0;
  CHECK(read(ends[0], &byte, 1) == 1 && finish_process(child) == 0 && caught > 0);
}

CASE(alike_alarm_ends_a_spin) {
  signal(SIGALRM, count);
  const int64_t start = now_ns();
  start_ticks();
  while (caught < 3) continue;
  CHECK(now_ns() - start >= 6 * kMs);
}

CASE(real_alarm_outlives_exec) {
  const pid_t child = fork();
  if (child == 0) {
    ualarm(20000, 0);
    execlp("sleep", "sleep", "100", NULL);
  }
  CHECK(finish_process(child) == 128 + SIGALRM);
}

static void count_in_thread(union sigval value) { caught += value.sival_int; }

CASE(alike_posix_timers) {
  const sigset_t set = only(SIGUSR1);
  sigprocmask(SIG_BLOCK, &set, NULL);
  struct sigevent event = {
      .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value = {42}};
  const struct itimerspec once = {{0, 0}, {0, 3 * kMs}};
  timer_t timer;
  siginfo_t info;
  const int64_t start = now_ns();
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
        timer_settime(timer, 0, &once, NULL) == 0);
  CHECK(sigwaitinfo(&set, &info) == SIGUSR1 && now_ns() - start >= 3 * kMs);
  CHECK(info.si_code == SI_TIMER && info.si_value.sival_int == 42 && timer_delete(timer) == 0);

  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = count_in_thread;
  CHECK(timer_create(CLOCK_REALTIME, &event, &timer) == 0 &&
        timer_settime(timer, 0, &once, NULL) == 0);
  while (caught != 42) usleep(1000);
  CHECK(timer_delete(timer) == 0);
}

static void* signal_later(void* thread) {
  usleep(1000);
  CHECK(pthread_kill((pthread_t)thread, SIGUSR1) == 0);
  return NULL;
}

CASE(alike_masks) {
  sigset_t all;
  sigset_t before;
  sigset_t seen;
  sigfillset(&all);
  handle(SIGUSR1, count, 0);
  CHECK(sigprocmask(SIG_BLOCK, &all, &before) == 0 && !sigismember(&before, SIGSEGV));
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &seen) == 0 && sigismember(&seen, SIGSEGV));
  CHECK(__builtin_ia32_rdtsc() > 0);
  CHECK(raise(SIGUSR1) == 0 && caught == 0);
  CHECK(ppoll(NULL, 0, NULL, &before) == -1 && errno == EINTR && caught == 1);
  const pthread_t thread = start_thread(signal_later, (void*)pthread_self());
  CHECK(sigsuspend(&before) == -1 && caught == 2);
  finish_thread(thread);
}

CASE(alike_handlers_read_back) {
  struct sigaction old;
  CHECK(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK(signal(SIGSEGV, count) == SIG_DFL && signal(SIGSEGV, SIG_DFL) == count);
  handle(SIGUSR1, count, (int)SA_RESETHAND);
  CHECK(raise(SIGUSR1) == 0 && caught == 1);
  CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK(sigaction(SIGKILL, &old, NULL) == -1 && errno == EINVAL);
}

CASE(alike_sigchld) {
  handle(SIGCHLD, count, SA_RESTART);
  const pid_t child = fork();
  if (child == 0) _exit(usleep(1000));
  while (!caught) usleep(700);
  CHECK(finish_process(child) == 0);
}

static void* fault_address;

static void jump_out(int signal, siginfo_t* info, void* context) {
  fault_address = context != NULL ? info->si_addr : NULL;
  siglongjmp(escape, signal);
}

CASE(alike_own_segv_handler) {
  static char stack[1 << 16];
  const stack_t spare = {stack, 0, sizeof stack};
  const struct sigaction action = {.sa_sigaction = jump_out, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  CHECK(sigaltstack(&spare, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0);
  char* const page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  while (caught < 3) {
    if (sigsetjmp(escape, 1) == 0) *(volatile char*)&page[caught] = 1;
    CHECK(fault_address == &page[caught] && __builtin_ia32_rdtsc() > 0);
    ++caught;
  }
}

static void fault_again(int signal) { *(volatile char*)(uintptr_t)fail_check = (char)signal; }

CASE(alike_fault_in_segv_handler) {
  const pid_t child = fork();
  if (child == 0) {
    signal(SIGSEGV, fault_again);
    fault_again(0);
  }
  CHECK(finish_process(child) == 128 + SIGSEGV);
}
