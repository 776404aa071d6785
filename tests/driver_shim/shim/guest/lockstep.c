// Cases named simulated_* hold only in simulated time.
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

#include "tests/driver_shim/shim/guest/case.h"

static bool is_about(int64_t measured_ns, int64_t expected_ns) {
  return measured_ns >= expected_ns && measured_ns < expected_ns + 10000;
}

CASE(simulated_sleeps_are_exact) {
  const time_t date = time(NULL);
  const int64_t start = now_ns();
  sleep(86400);
  usleep(1500);
  CHECK(is_about(now_ns() - start, 86400000 * kMs + 1500000) && time(NULL) == date + 86400);
  const struct timespec moment = from_now(CLOCK_REALTIME, 7 * kMs);
  CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &moment, NULL) == 0);
  CHECK(is_about(now_ns() - start, 86400007 * kMs + 1500000));
}

CASE(simulated_computation_is_free) {
  const pid_t child = fork();
  if (child == 0) _exit(usleep(1));
  const volatile int64_t rounds = 100000000;
  const int64_t start = now_ns();
  for (volatile int64_t i = 0; i < rounds;) i = i + 1;
  CHECK(now_ns() - start < 100 && finish_process(child) == 0);
}

static int64_t cpu_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000 * kMs + time.tv_nsec;
}

// The argument is the scale. The CPU's own clock also counts the shim's looks at the loop.
CASE(helper_is_charged_for_computing) {
  const int64_t start = now_ns();
  const int64_t cpu_start = cpu_ns();
  volatile double product = 1;
  for (int i = 0; i < 30000000; ++i) product = product * 1.00000001;
  const double expected = (double)(cpu_ns() - cpu_start) * atof(argument);
  const double charged = (double)(now_ns() - start);
  CHECK(charged > expected / 2 && charged < expected * 1.01);
}

static void* set_after_a_sleep(void* flag) {
  usleep(300);
  *(volatile bool*)flag = true;
  return NULL;
}

// The shim takes 4 ms of CPU time or more to find a spin.
CASE(helper_is_not_charged_for_spinning) {
  static volatile bool flag;
  const pthread_t thread = start_thread(set_after_a_sleep, (void*)&flag);
  const int64_t start = now_ns();
  while (!flag) continue;
  CHECK(now_ns() - start < 3 * kMs);
  finish_thread(thread);
}

CASE(simulated_rdtsc_runs_at_the_rate_in_cpuinfo) {
  FILE* info = fopen("/proc/cpuinfo", "r");
  double mhz = 0;
  for (char line[4096]; fgets(line, sizeof line, info);) sscanf(line, "cpu MHz : %lf", &mhz);
  unsigned cpu = 0;
  const uint64_t start = __builtin_ia32_rdtsc();
  usleep(1000);
  CHECK(is_about((int64_t)((double)(__builtin_ia32_rdtscp(&cpu) - start) * 1000 / mhz), kMs));
  // libc reads the clock through the vDSO to make up a name.
  char name[] = "/tmp/hblsim-test-XXXXXX";
  CHECK(mkstemp(name) >= 0 && unlink(name) == 0);
}

CASE(simulated_loop_on_the_clock_ends) {
  for (const time_t end = time(NULL) + 2; time(NULL) < end;) continue;
}

static void ignore(int signal) { (void)signal; }

CASE(simulated_alarm) {
  signal(SIGALRM, ignore);
  const int64_t start = now_ns();
  alarm(3600);
  pause();
  CHECK(is_about(now_ns() - start, 3600000 * kMs));
}

CASE(free_clocks_do_not_run_backwards_on_joining) {
  const int64_t before = now_ns();
  const struct timespec date = from_now(CLOCK_REALTIME, 0);
  const uint64_t cycles = __builtin_ia32_rdtsc();
  alarm(1000);
  join_lockstep();
  CHECK(now_ns() >= before && time(NULL) >= date.tv_sec && __builtin_ia32_rdtsc() > cycles);
  CHECK(alarm(0) > 900);
}

static int ends[2];

static void* read_then_sleep(void* unused) {
  char byte = 0;
  CHECK(read(ends[0], &byte, 1) == 1);
  sleep(1000);
  return unused;
}

CASE(free_thread_is_older_than_joining) {
  CHECK(pipe(ends) == 0);
  const pthread_t thread = start_thread(read_then_sleep, NULL);
  join_lockstep();
  CHECK(write(ends[1], "x", 1) == 1);
  finish_thread(thread);
}

CASE(helper_awaits_input) {
  struct pollfd input = {STDIN_FILENO, POLLIN, 0};
  puts("ready");
  fflush(stdout);
  CHECK(poll(&input, 1, 100000) == 1);
}

static void clean_up(int signal) {
  sleep(100);
  _exit(signal == SIGTERM ? 42 : 1);
}

CASE(helper_waits) {
  if (strcmp(argument, "handling") == 0) signal(SIGTERM, clean_up);
  if (strcmp(argument, "deaf") == 0) signal(SIGTERM, SIG_IGN);
  printf("pid %d\n", getpid());
  fflush(stdout);
  for (;;) strcmp(argument, "polling") == 0 ? usleep(1000) : pause();
}

CASE(helper_prints_its_place) {
  char line[256];
  printf("stack %p heap %p\n", (void*)line, sbrk(0));
  for (FILE* status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
    if (strstr(line, "Cpus_allowed_list")) fputs(line, stdout);
  }
}
