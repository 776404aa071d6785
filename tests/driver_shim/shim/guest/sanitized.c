// The tests build this with each sanitizer. Given that sanitizer's name, it has a bug for it to
// find.
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static int ends[2];
static int shared;
static volatile sig_atomic_t caught;
static void* volatile pointer;

static void set_up(void) { shared = 1; }
static void catch_signal(int signal) { caught = signal; }

static void* cooperate(void* unused) {
  pthread_once(&once, set_up);
  pthread_barrier_wait(&barrier);
  pthread_mutex_lock(&mutex);
  ++shared;
  pthread_cond_broadcast(&condition);
  while (shared < 3) pthread_cond_wait(&condition, &mutex);
  pthread_mutex_unlock(&mutex);
  return write(ends[1], "x", 1) == 1 ? unused : NULL;
}

static int behave(void) {
  pthread_t threads[2];
  char bytes[2];
  struct stat status;
  if (pipe(ends) != 0 || fstat(ends[0], &status) != 0) return 2;
  pthread_barrier_init(&barrier, NULL, 2);
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, cooperate, NULL);
  for (int i = 0; i < 2; ++i) {
    if (read(ends[0], &bytes[i], 1) != 1) return 2;
  }
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  signal(SIGALRM, catch_signal);
  ualarm(1000, 0);
  while (!caught) usleep(300);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  waitpid(child, NULL, 0);
  return printf("%d %c\n", shared, bytes[1]) < 0;
}

static void* race(void* unused) {
  ++shared;
  return unused;
}

int main(int argc, char** argv) {
  const char* const mode = argc > 1 ? argv[1] : "";
  close(open("/dev/accel/accel_controlD0", O_RDWR));
  volatile int big = INT_MAX;
  if (strcmp(mode, "thread") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, race, NULL);
    usleep(10000);
    race(NULL);
    return pthread_join(thread, NULL);
  }
  if (strcmp(mode, "address") == 0) {
    // The sanitizer's own read() must find this.
    pointer = malloc(1);
    return pipe(ends) + (int)write(ends[1], "ab", 2) + (int)read(ends[0], pointer, 2);
  }
  if (strcmp(mode, "leak") == 0) {
    for (int i = 0; i < 100; ++i) pointer = malloc(8);
    return 0;
  }
  if (strcmp(mode, "memory") == 0) return *(int*)(pointer = malloc(4)) ? 3 : puts("");
  if (strcmp(mode, "undefined") == 0) return (big + argc) % 2;
  return behave();
}
