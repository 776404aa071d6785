// Calls that reach Linux by names and paths of their own.
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <linux/futex.h>
#include <linux/openat2.h>
#include <mqueue.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <threads.h>

#include "tests/driver_shim/shim/guest/case.h"

enum { kDayS = 86400 };

// As a runtime that has no use for libc makes it.
static long raw(long number, long a, long b, long c, long d) {
  register long r10 __asm__("r10") = d;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10)
                   : "rcx", "r11", "memory");
  return number;
}

static int64_t span_ns;
static mtx_t c11_mutex;
static pthread_mutex_t inheriting;

static struct timespec span(void) {
  return (struct timespec){span_ns / (1000 * kMs), span_ns % (1000 * kMs)};
}

#define TIMES_OUT(condition)                                         \
  do {                                                               \
    const int64_t start = now_ns();                                  \
    const struct timespec length = span();                           \
    const struct timespec date = from_now(CLOCK_REALTIME, span_ns);  \
    CHECK((condition) && length.tv_sec <= date.tv_sec);              \
    CHECK(now_ns() - start >= span_ns);                              \
    CHECK(span_ns < 1000 * kMs || now_ns() - start < span_ns + kMs); \
  } while (0)

static void* time_out_in_every_way(void* unused) {
  mtx_t own;
  cnd_t condition;
  sem_t semaphore;
  int word = 0;
  char bytes[8];
  CHECK(mtx_init(&own, mtx_plain) == thrd_success && cnd_init(&condition) == thrd_success &&
        mtx_lock(&own) == thrd_success && sem_init(&semaphore, 1, 0) == 0);
  TIMES_OUT(thrd_sleep(&length, NULL) == 0);
  TIMES_OUT(mtx_timedlock(&c11_mutex, &date) == thrd_timedout);
  TIMES_OUT(cnd_timedwait(&condition, &own, &date) == thrd_timedout);
  TIMES_OUT(pthread_mutex_timedlock(&inheriting, &date) == ETIMEDOUT);
  TIMES_OUT(sem_timedwait(&semaphore, &date) == -1 && errno == ETIMEDOUT);
  TIMES_OUT(raw(SYS_nanosleep, (long)&length, 0, 0, 0) == 0);
  TIMES_OUT(raw(SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&length) == -ETIMEDOUT);
  TIMES_OUT(ppoll(NULL, 0, &length, NULL) == 0);
  TIMES_OUT(pselect(0, NULL, NULL, NULL, &length, NULL) == 0);
  TIMES_OUT(epoll_pwait2(epoll_create1(0), &(struct epoll_event){0}, 1, &length, NULL) == 0);
  TIMES_OUT(sigtimedwait(&(sigset_t){0}, NULL, &length) == -1 && errno == EAGAIN);

  const int set = semget(IPC_PRIVATE, 1, 0600);
  TIMES_OUT(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &length) == -1 && errno == EAGAIN);
  CHECK(semctl(set, 0, IPC_RMID) == 0);

  char name[32];
  snprintf(name, sizeof name, "/hblsim-test-%d", getpid());
  const mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600,
                              &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = sizeof bytes});
  CHECK(mq_unlink(name) == 0);
  TIMES_OUT(mq_timedreceive(queue, bytes, sizeof bytes, NULL, &date) == -1 && errno == ETIMEDOUT);

  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  TIMES_OUT(timerfd_settime(timer, 0, &(struct itimerspec){{0, 0}, length}, NULL) == 0 &&
            read(timer, bytes, sizeof bytes) == sizeof bytes);
  return unused;
}

static void time_out_after(int64_t ns) {
  span_ns = ns;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  CHECK(pthread_mutex_init(&inheriting, &attributes) == 0 && pthread_mutex_lock(&inheriting) == 0);
  CHECK(mtx_init(&c11_mutex, mtx_timed) == thrd_success && mtx_lock(&c11_mutex) == thrd_success);
  finish_thread(start_thread(time_out_in_every_way, NULL));
}

CASE(alike_every_wait_with_a_deadline) { time_out_after(2 * kMs); }
CASE(simulated_waits_of_a_day) { time_out_after(kDayS * 1000 * kMs); }
CASE(simulated_waits_of_a_year) { time_out_after(365L * kDayS * 1000 * kMs); }

static volatile sig_atomic_t alarms;
static void count_alarm(int signal) { alarms += signal == SIGALRM; }

static void* sleep_for_days(void* days) {
  const time_t start = time(NULL);
  for (int i = 0; i < 3; ++i) sleep((unsigned)((intptr_t)days * kDayS));
  CHECK(time(NULL) - start == 3 * (intptr_t)days * kDayS);
  return NULL;
}

CASE(simulated_long_sleeps_and_alarms_keep_their_order) {
  const pthread_t threads[] = {start_thread(sleep_for_days, (void*)30),
                               start_thread(sleep_for_days, (void*)70)};
  const time_t start = time(NULL);
  signal(SIGALRM, count_alarm);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{100 * kDayS, 0}, {100 * kDayS, 0}}, NULL) == 0);
  while (alarms < 4) pause();
  CHECK(time(NULL) - start == 400 * kDayS && alarm(0) == 100 * kDayS);
  for (int i = 0; i < 2; ++i) finish_thread(threads[i]);
  sleep(~0U);
  CHECK(time(NULL) - start == 400L * kDayS + ~0U);
}

CASE(helper_sleeps_for_a_year) { sleep(365 * kDayS); }

CASE(simulated_every_clock_agrees) {
  void* const libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  int (*own_gettime)(clockid_t, struct timespec*) = NULL;
  time_t (*own_time)(time_t*) = NULL;
  *(void**)&own_gettime = dlsym(libc, "clock_gettime");  // as RTLD_DEEPBIND binds them
  *(void**)&own_time = dlsym(libc, "time");
  sleep(kDayS);
  const time_t date = time(NULL);
  struct timespec times[3];
  CHECK(own_gettime(CLOCK_REALTIME, &times[0]) == 0 && timespec_get(&times[1], TIME_UTC) != 0 &&
        raw(SYS_clock_gettime, CLOCK_REALTIME, (long)&times[2], 0, 0) == 0);
  for (int i = 0; i < 3; ++i) CHECK(times[i].tv_sec == date);
  CHECK(own_time(NULL) == date);
  const long first_ns = times[0].tv_nsec;
  while (times[0].tv_nsec < first_ns + 20000) own_gettime(CLOCK_REALTIME, &times[0]);
}

CASE(simulated_nodes_open_by_any_call) {
  const char* const node = "/dev/infiniband/uverbs1";
  const struct open_how how = {.flags = O_RDWR};
  const long files[] = {raw(SYS_open, (long)node, O_RDWR, 0, 0),
                        raw(SYS_openat2, AT_FDCWD, (long)node, (long)&how, sizeof how)};
  for (int i = 0; i < 2; ++i) {
    struct stat status = {0};
    CHECK(raw(SYS_fstat, files[i], (long)&status, 0, 0) == 0 && S_ISCHR(status.st_mode));
  }
}

CASE(alike_bad_addresses) {
  const long bad = (long)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(raw(SYS_open, bad, O_RDONLY, 0, 0) == -EFAULT);
  CHECK(raw(SYS_nanosleep, bad, 0, 0, 0) == -EFAULT);
  CHECK(raw(SYS_clock_gettime, CLOCK_MONOTONIC, bad, 0, 0) == -EFAULT);
  CHECK(raw(SYS_futex, bad, FUTEX_WAIT, 0, 0) == -EFAULT);
  CHECK(raw(SYS_rt_sigaction, SIGUSR1, bad, 0, 8) == -EFAULT);
  // Unwinders test whether an address can be read in this way.
  CHECK(raw(SYS_rt_sigprocmask, ~0, bad, 0, 8) == -EFAULT);
  CHECK(raw(SYS_rt_sigprocmask, ~0, (long)&bad, 0, 8) == -EINVAL);
}

static int ends[2];

static void* send_two_later(void* unused) {
  struct iovec pieces[2] = {{"ab", 2}, {"cde", 3}};
  struct mmsghdr messages[2] = {{.msg_hdr = {.msg_iov = &pieces[0], .msg_iovlen = 1}},
                                {.msg_hdr = {.msg_iov = &pieces[1], .msg_iovlen = 1}}};
  usleep(2000);
  CHECK(sendmmsg(ends[1], messages, 2, 0) == 2 && messages[1].msg_len == 3);
  return unused;
}

CASE(alike_several_messages_a_call) {
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  char bytes[8];
  struct iovec piece = {bytes, sizeof bytes};
  struct mmsghdr messages[2] = {{.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}},
                                {.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}}};
  const pthread_t sender = start_thread(send_two_later, NULL);
  CHECK(recvmmsg(ends[0], messages, 2, 0, NULL) == 2);
  CHECK(messages[0].msg_len == 2 && messages[1].msg_len == 3 && memcmp(bytes, "cde", 3) == 0);
  finish_thread(sender);
}

enum { kFileBytes = 1 << 20 };

static void* send_file(void* unused) {
  const int file = memfd_create("sent", 0);
  CHECK(ftruncate(file, kFileBytes) == 0);
  for (off_t done = 0; done < kFileBytes;) CHECK(sendfile(ends[1], file, &done, kFileBytes) > 0);
  close(ends[1]);
  return unused;
}

CASE(alike_sendfile_and_splice) {
  CHECK(pipe(ends) == 0);
  const int file = memfd_create("received", 0);
  const pthread_t sender = start_thread(send_file, NULL);
  while (splice(ends[0], NULL, file, NULL, kFileBytes, 0) > 0) continue;
  CHECK(lseek(file, 0, SEEK_END) == kFileBytes);
  finish_thread(sender);
}

CASE(alike_streams_on_a_pipe) {
  CHECK(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(usleep(2000) + (dprintf(ends[1], "42\n") != 3));
  int number = 0;
  CHECK(fscanf(fdopen(ends[0], "r"), "%d", &number) == 1 && number == 42);
  CHECK(finish_process(child) == 0);
}

CASE(alike_select_on_a_high_descriptor) {
  CHECK(pipe(ends) == 0 && dup2(ends[1], 1000) == 1000);
  fd_set set;
  FD_ZERO(&set);
  FD_SET(1000, &set);
  struct timeval limit = {1, 0};
  CHECK(select(1 << 20, NULL, &set, NULL, &limit) == 1 && FD_ISSET(1000, &set));
}

CASE(alike_file_locks_and_messages) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", memfd_create("lock", 0));
  const int file = open(path, O_RDWR);
  const int queue = msgget(IPC_PRIVATE, 0600);
  struct flock range = {.l_type = F_WRLCK};
  long message[2] = {1, 42};
  const int64_t start = now_ns();
  CHECK(flock(file, LOCK_EX) == 0 && fcntl(file, F_SETLK, &range) == 0);
  const pid_t child = fork();
  if (child == 0) {
    CHECK(flock(open(path, O_RDWR), LOCK_EX) == 0 && now_ns() - start >= 2 * kMs);
    CHECK(fcntl(file, F_SETLKW, &range) == 0 && now_ns() - start >= 4 * kMs);
    _exit(msgsnd(queue, message, sizeof(long), 0));
  }
  CHECK(usleep(2000) == 0 && flock(file, LOCK_UN) == 0 && usleep(2000) == 0 && close(file) == 0);
  message[1] = 0;
  CHECK(msgrcv(queue, message, sizeof(long), 0, 0) == sizeof(long) && message[1] == 42);
  CHECK(msgctl(queue, IPC_RMID, NULL) == 0 && finish_process(child) == 0);
}

static void* check_inheritance(void* unused) {
  sigset_t blocked;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGSYS));
  CHECK(fegetround() == FE_UPWARD && read(ends[0], &blocked, 1) == 1);
  return unused;
}

static int exit_with_nine(void* unused) { return usleep(1000) + (unused == NULL ? 9 : 0); }

CASE(alike_what_threads_and_clones_inherit) {
  sigset_t all;
  sigfillset(&all);
  CHECK(pipe(ends) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0 && fesetround(FE_UPWARD) == 0);
  const pthread_t thread = start_thread(check_inheritance, NULL);
  CHECK(setgid(getgid()) == 0);  // libc signals every thread for this
  CHECK(write(ends[1], "x", 1) == 1);
  finish_thread(thread);
  static char stack[1 << 17];
  CHECK(finish_process(clone(exit_with_nine, stack + sizeof stack, SIGCHLD, NULL)) == 9);
}

static char spare_stack[1 << 17];
static volatile sig_atomic_t on_spare_stack;

static void note_stack(int signal) {
  stack_t stack;
  on_spare_stack += sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK && signal > 0;
}

// Go's runtime does all of this.
CASE(alike_own_sigsys_handler_on_a_spare_stack) {
  struct sigaction action = {.sa_handler = note_stack, .sa_flags = SA_ONSTACK};
  sigfillset(&action.sa_mask);
  stack_t stack = {spare_stack, 0, sizeof spare_stack};
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSYS, &action, NULL) == 0);
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == 0 && stack.ss_sp == spare_stack);
  CHECK(raise(SIGSYS) == 0 && on_spare_stack == 1);
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
}

static void* print_cores(void* unused) {
  cpu_set_t cores;
  CHECK(pthread_getaffinity_np(pthread_self(), sizeof cores, &cores) == 0);
  CHECK(CPU_ISSET(sched_getcpu(), &cores));
  printf("%d cores\n", CPU_COUNT(&cores));
  fflush(stdout);
  return unused;
}

CASE(alike_cores) {
  cpu_set_t all;
  CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
  finish_thread(start_thread(print_cores, NULL));
  CHECK(system("nproc") == 0);  // NOLINT(bugprone-command-processor)
  for (int core = 0, tried = 0; core < CPU_SETSIZE && tried < 2; ++core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == -1 && errno == EINVAL);
    if (!CPU_ISSET(core, &all)) continue;
    ++tried;
    CPU_SET(core, &one);
    CHECK(sched_setaffinity(getpid(), sizeof one, &one) == 0 && sched_getcpu() == core);
    finish_thread(start_thread(print_cores, NULL));
    // NOLINTNEXTLINE(bugprone-command-processor)
    CHECK(system("taskset -p $$ | cut -d: -f2") == 0);
  }
}

CASE(flawed_profiler) {
  signal(SIGPROF, SIG_IGN);
  CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL) == 0);
}

static void* open_fifo_later(void* unused) {
  CHECK(usleep(1000) == 0 && open("fifo", O_WRONLY) >= 0);
  return unused;
}

CASE(flawed_open_of_a_fifo) {
  CHECK(mkfifo("fifo", 0600) == 0);
  const pthread_t thread = start_thread(open_fifo_later, NULL);
  CHECK(open("fifo", O_RDONLY) >= 0 && unlink("fifo") == 0);
  finish_thread(thread);
}

static void* sleep_from_before(void* kind) {
  const int64_t start = now_ns();
  sem_t never;
  CHECK(sem_init(&never, 0, 0) == 0);
  const struct timespec date = from_now(CLOCK_REALTIME, kDayS * 1000 * kMs);
  if (kind == (void*)0) CHECK(sleep(kDayS) == 0);
  if (kind == (void*)1) CHECK(poll(NULL, 0, kDayS * 1000) == 0);
  if (kind == (void*)2) CHECK(sem_timedwait(&never, &date) == -1 && errno == ETIMEDOUT);
  // The date has jumped by another part of a second than the monotonic clock.
  CHECK(llabs(now_ns() - start - kDayS * 1000 * kMs) < 1000 * kMs);
  return NULL;
}

CASE(free_sleepers_move_to_the_simulated_clock) {
  pthread_t threads[3];
  for (intptr_t i = 0; i < 3; ++i) threads[i] = start_thread(sleep_from_before, (void*)i);
  join_lockstep();
  for (int i = 0; i < 3; ++i) finish_thread(threads[i]);
}
