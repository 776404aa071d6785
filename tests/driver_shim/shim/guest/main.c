#include <fcntl.h>

#include "tests/driver_shim/shim/guest/case.h"

const char* program;
const char* argument = "";

static struct {
  const char* name;
  void (*run)(void);
} cases[256];
static int case_count;

void add_case(const char* name, void (*run)(void)) {
  cases[case_count].name = name;
  cases[case_count++].run = run;
}

void fail_check(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
  _exit(1);
}

void join_lockstep(void) {
  const int card = open("/dev/accel/accel_controlD0", O_RDWR);
  CHECK(card < 0 ? getenv("HBLSIM_RANK") == NULL : close(card) == 0);
}

int64_t now_ns(void) {
  const struct timespec time = from_now(CLOCK_MONOTONIC, 0);
  return time.tv_sec * 1000 * kMs + time.tv_nsec;
}

struct timespec from_now(clockid_t clock, int64_t ns) {
  struct timespec time;
  CHECK(clock_gettime(clock, &time) == 0);
  ns += time.tv_nsec;
  return (struct timespec){time.tv_sec + ns / (1000 * kMs), ns % (1000 * kMs)};
}

pthread_t start_thread(void* (*function)(void*), void* data) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, data) == 0);
  return thread;
}

void* finish_thread(pthread_t thread) {
  void* result = NULL;
  CHECK(pthread_join(thread, &result) == 0);
  return result;
}

void in_four_threads(void* (*function)(void*)) {
  pthread_t threads[4];
  for (intptr_t i = 0; i < 4; ++i) threads[i] = start_thread(function, (void*)i);
  for (int i = 0; i < 4; ++i) finish_thread(threads[i]);
}

int finish_process(pid_t pid) {
  int status = 0;
  CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char** argv) {
  program = argv[0];
  if (argc > 2) argument = argv[2];
  for (int i = 0; i < case_count; ++i) {
    if (argc < 2) {
      puts(cases[i].name);
    } else if (strcmp(argv[1], cases[i].name) == 0) {
      const bool joins = strncmp(argv[1], "free_", 5) != 0;
      if (joins && strcmp(argument, "outside") != 0) join_lockstep();
      const int64_t start = now_ns();
      cases[i].run();
      if (joins) printf("%s took %ld ns\n", argv[1], now_ns() - start);
      return 0;
    }
  }
  return argc < 2 ? 0 : 2;
}
