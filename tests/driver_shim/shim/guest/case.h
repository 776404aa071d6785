// Small programs that check themselves. `GUEST NAME [ARGUMENT]` runs one; `GUEST` lists them.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void add_case(const char* name, void (*run)(void));
__attribute__((noreturn)) void fail_check(const char* file, int line, const char* condition);

#define CASE(name)                                                                     \
  static void name(void);                                                              \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name); } \
  static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))

static const int64_t kMs = 1000000;

extern const char* program;
extern const char* argument;  // empty if there is none

// Opens a card if there is one, which puts the process in lockstep.
void join_lockstep(void);
int64_t now_ns(void);
struct timespec from_now(clockid_t clock, int64_t ns);

pthread_t start_thread(void* (*function)(void*), void* data);
void* finish_thread(pthread_t thread);
// Runs `function` in four threads, with the numbers 0 to 3, and waits for them.
void in_four_threads(void* (*function)(void*));
// The status as a shell gives it.
int finish_process(pid_t pid);
