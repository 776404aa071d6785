#include <signal.h>
#include <spawn.h>

#include "tests/driver_shim/shim/guest/case.h"

CASE(helper_sleeps_and_exits) {
  usleep(1000);
  puts("from the child");
  exit(7);
}

CASE(alike_fork_and_wait) {
  const int64_t start = now_ns();
  const pid_t child = fork();
  if (child == 0) {
    usleep(5000);
    exit(3);
  }
  CHECK(finish_process(child) == 3 && now_ns() - start >= 5 * kMs);
  CHECK(wait(NULL) == -1 && errno == ECHILD);
}

CASE(alike_wait_without_hanging) {
  const pid_t child = fork();
  if (child == 0) _exit(usleep(3000));
  while (waitpid(child, NULL, WNOHANG) == 0) continue;
}

CASE(alike_exec) {
  CHECK(execl("/nonexistent", "nonexistent", NULL) == -1 && errno == ENOENT);
  pid_t child = fork();
  if (child == 0) execlp("sh", "sh", "-c", "exit 5", NULL);
  CHECK(finish_process(child) == 5);
  child = vfork();  // NOLINT(bugprone-unsafe-functions): it is under test
  if (child == 0) {
    execle("/proc/self/exe", program, "helper_sleeps_and_exits", NULL, environ);
    _exit(1);
  }
  CHECK(finish_process(child) == 7);
}

CASE(alike_spawn) {
  char* const argv[] = {(char*)program, "helper_sleeps_and_exits", NULL};
  pid_t child = 0;
  CHECK(posix_spawnp(&child, program, NULL, NULL, argv, environ) == 0 &&
        finish_process(child) == 7);
}

// NOLINTBEGIN(bugprone-command-processor): they are under test
CASE(alike_system_and_popen) {
  CHECK(WEXITSTATUS(system("date >/dev/null; exit 4")) == 4);
  char line[256];
  FILE* child = popen("echo one | tr a-z A-Z", "r");
  CHECK(fgets(line, sizeof line, child) && strcmp(line, "ONE\n") == 0 && pclose(child) == 0);
  child = popen("read word; exit $word", "w");
  CHECK(fputs("9\n", child) >= 0 && WEXITSTATUS(pclose(child)) == 9);

  snprintf(line, sizeof line, "%s helper_sleeps_and_exits", program);
  child = popen(line, "r");
  CHECK(fgets(line, sizeof line, child) && strcmp(line, "from the child\n") == 0);
  CHECK(WEXITSTATUS(pclose(child)) == 7);
}
// NOLINTEND(bugprone-command-processor)

CASE(alike_killed_child) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) pause();
  close(ends[1]);
  usleep(1000);
  char byte = 0;
  CHECK(kill(child, SIGKILL) == 0 && read(ends[0], &byte, 1) == 0);
  CHECK(finish_process(child) == 128 + SIGKILL);
}

CASE(alike_crashed_child) {
  const pid_t child = fork();
  if (child == 0) *(volatile int*)(uintptr_t)fail_check = 0;
  CHECK(finish_process(child) == 128 + SIGSEGV);
}

CASE(alike_stopped_child) {
  const pid_t child = fork();
  if (child == 0) {
    raise(SIGSTOP);
    for (;;) usleep(100);
  }
  int status = 0;
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  CHECK(kill(child, SIGCONT) == 0 && usleep(1000) == 0 && kill(child, SIGSTOP) == 0);
  CHECK(usleep(1000) == 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  CHECK(kill(child, SIGKILL) == 0 && finish_process(child) == 128 + SIGKILL);
}
