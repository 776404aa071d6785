// Cases for the mock device of device_test.cpp.
#include <fcntl.h>
#include <immintrin.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/driver_shim/shim/guest/case.h"
#include "tests/driver_shim/shim/guest/mock_device.h"

static int device;
static volatile uint64_t* registers;
static volatile uint32_t* producer;

static void open_device(void) {
  device = open("/dev/accel/accel0", O_RDWR);
  registers = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, device, kRegisterPage);
  producer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, device, kIndexPage);
  CHECK(device >= 0 && registers != MAP_FAILED && producer != MAP_FAILED);
}

static bool took(int64_t start, int64_t expected_ns) {
  const int64_t measured = now_ns() - start;
  return measured >= expected_ns && measured < expected_ns + 5000;
}

// Register n gets the value n + 1.
CASE(mock_every_form_of_store) {
  open_device();
  static const uint64_t values[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  void* to = (void*)&registers[6];
  const void* from = &values[6];
  uint64_t value = 3;
  size_t count = 16;
  __asm__ volatile("movq $1, %0" : "=m"(registers[0]));
  __asm__ volatile("mov %1, %0" : "=m"(registers[1]) : "r"(values[1]));
  __asm__ volatile("xchg %1, %0" : "+m"(registers[2]), "+r"(value));
  __asm__ volatile("lock orq $4, %0" : "+m"(registers[3]));
  __asm__ volatile("movups %1, %0" : "=m"(*(__m128i*)&registers[4]) : "x"(_mm_set_epi64x(6, 5)));
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  __asm__ volatile("stosq" : "+D"(to) : "a"(values[8]) : "memory");
  __asm__ volatile("movnti %1, %0" : "=m"(registers[9]) : "r"(values[9]));
  *(volatile uint32_t*)&registers[10] = 11;
  CHECK(value == 0 && count == 0 && to == &registers[9] && from == &values[8]);
  CHECK(registers[1] == 2);
}

// The shim uses libc too, and so runs through the patch that these faults earn.
CASE(mock_index_read_by_libc) {
  open_device();
  const uint32_t zeros[2] = {0, 0};
  volatile size_t bytes = 7;
  for (int i = 0; i < 300; ++i) CHECK(memcmp((const void*)producer, zeros, bytes) == 0);
}

CASE(mock_every_form_of_load) {
  open_device();
  producer[1] = 0xfffffff0;
  uint64_t value = ~0UL;
  bool equal = false;
  __asm__ volatile("movb %1, %b0" : "+r"(value) : "m"(producer[0]));
  CHECK(value == ~0xffUL);
  __asm__ volatile("movzwl %1, %k0" : "+r"(value) : "m"(producer[1]));
  CHECK(value == 0xfff0);
  __asm__ volatile("movslq %1, %0" : "=r"(value) : "m"(producer[1]));
  CHECK(value == (uint64_t)-16);
  __asm__ volatile("subl %1, %k0" : "+r"(value) : "m"(producer[1]) : "cc");
  CHECK(value == 0);
  __asm__ volatile("cmpl $-16, %1" : "=@ccz"(equal) : "m"(producer[1]));
  CHECK(equal);
  __m128i wide;
  __asm__ volatile("movdqu %1, %0" : "=x"(wide) : "m"(*(__m128i*)producer));
  CHECK((uint64_t)_mm_cvtsi128_si64(wide) == 0xfffffff000000000);
}

static void* store_many(void* number) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (uint64_t i = 0; i < 2500; ++i) registers[(intptr_t)number] = i;
  return NULL;
}

CASE(mock_stores_from_four_threads) {
  open_device();
  in_four_threads(store_many);
}

CASE(mock_poll_of_an_index) {
  open_device();
  const int64_t start = now_ns();
  CHECK(ioctl(device, kBumpIndexAfter, 100 * kMs) == 0);
  while (producer[0] == 0) continue;
  CHECK(took(start, 100 * kMs));
}

// Each read finds the index unchanged, but each has an entry to take.
CASE(mock_one_entry_for_each_read) {
  open_device();
  for (int i = 0; i < 50; ++i) CHECK(ioctl(device, kBumpIndexAfter, 0) == 0);
  const int64_t start = now_ns();
  for (uint32_t taken = 0; taken < 50;) taken += producer[0] != taken;
  CHECK(now_ns() - start < 1000);
}

static void spin_until_filled(void) {
  static volatile uint8_t buffer[kFillBytes];
  for (int round = 0; round < 5; ++round) {
    buffer[kFillBytes - 1] = 0;
    const int64_t start = now_ns();
    CHECK(ioctl(device, kFillAfter1Ms, buffer) == 0);
    while (buffer[kFillBytes - 1] != 0xab) continue;
    CHECK(took(start, kMs) && buffer[0] == 0xab);
  }
  CHECK(ioctl(device, kFillAfter1Ms, argument) == -1 && errno == EFAULT);

  // The process waits outside lockstep while this is written.
  buffer[0] = 0;
  CHECK(ioctl(device, kFillAfter1Ms, buffer) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(usleep(2000));
  CHECK(finish_process(child) == 0 && buffer[0] == 0xab);
}

CASE(mock_spin_on_a_buffer) {
  open_device();
  spin_until_filled();
}

CASE(mock_undumpable_process) {
  open_device();
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  spin_until_filled();
}

CASE(mock_event_descriptor) {
  open_device();
  int events = -1;
  uint64_t number = 0;
  const int64_t start = now_ns();
  CHECK(ioctl(device, kOpenEvents, &events) == 0 && fcntl(events, F_GETFD) == FD_CLOEXEC);
  CHECK(read(events, &number, 8) == 8 && number == 1 && took(start, kMs));

  CHECK(fcntl(events, F_SETFL, O_NONBLOCK) == 0 && read(events, &number, 8) == -1 &&
        errno == EAGAIN);
  struct pollfd entry = {events, POLLIN, 0};
  CHECK(poll(&entry, 1, -1) == 1 && took(start, 2 * kMs) && read(events, &number, 8) == 8);

  fd_set set;
  FD_ZERO(&set);
  FD_SET(events, &set);
  CHECK(select(events + 1, &set, NULL, NULL, NULL) == 1 && took(start, 3 * kMs) &&
        read(events, &number, 8) == 8);

  const int waiter = epoll_create1(0);
  struct epoll_event event = {EPOLLIN | EPOLLET, {0}};
  CHECK(epoll_ctl(waiter, EPOLL_CTL_ADD, events, &event) == 0);
  for (int64_t i = 4; i <= 5; ++i) {
    CHECK(epoll_wait(waiter, &event, 1, -1) == 1 && took(start, i * kMs));
    CHECK(read(events, &number, 8) == 8 && (int64_t)number == i && poll(&entry, 1, 0) == 0);
  }
}

CASE(mock_last_close_waits) {
  for (int way = 0; way < 3; ++way) {
    const int first = open("/dev/accel/accel0", O_RDWR);
    const int copy = fcntl(first, F_DUPFD, 100);
    int64_t start = now_ns();
    CHECK(close(first) == 0 && took(start, 0) && ioctl(copy, kBumpIndexAfter, 0) == 0);
    start = now_ns();
    CHECK((way == 0   ? close(copy)
           : way == 1 ? close_range(100, ~0U, 0)
                      : dup2(0, copy) - copy) == 0);
    CHECK(took(start, kReleaseMs * kMs) && ioctl(copy, kBumpIndexAfter, 0) == -1);
  }
}

CASE(free_mock_uses_inherited_descriptor) { CHECK(ioctl(100, kBumpIndexAfter, 0) == 0); }

CASE(mock_fork_and_exec_keep_the_file) {
  open_device();
  const pid_t child = fork();
  if (child == 0) {
    registers[0] = 1;
    CHECK(dup2(device, 100) == 100);
    execl(program, program, "free_mock_uses_inherited_descriptor", NULL);
  }
  CHECK(finish_process(child) == 0 && producer[0] == 1);
}

CASE(mock_death_releases_the_file) {
  const pid_t child = fork();
  if (child == 0) {
    open_device();
    abort();
  }
  CHECK(finish_process(child) == 128 + SIGABRT);
  const int64_t start = now_ns();
  open_device();
  CHECK(now_ns() - start > (kReleaseMs - 1) * kMs);
}

CASE(mock_unmapped_page_faults) {
  open_device();
  CHECK(munmap((void*)registers, 4096) == 0);
  registers[0] = 1;
}

CASE(mock_unknown_instruction) {
  open_device();
  __asm__ volatile("pushq %0; popq %%rax" : : "m"(registers[0]) : "rax");
}

CASE(mock_narrow_store) {
  open_device();
  *(volatile uint8_t*)registers = 1;
}

CASE(mock_call_site) {
  open_device();
  CHECK(ioctl(device, kNoteCallSite, __LINE__) == 0);
}

CASE(mock_too_many_trapped_pages) {
  open_device();
  void* last = NULL;
  for (void* page;
       (page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, device, kRegisterPage)) != MAP_FAILED;) {
    last = page;
  }
  CHECK(errno == ENOMEM && munmap(last, 4096) == 0);
  volatile uint64_t* again = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, device, kRegisterPage);
  CHECK(again != MAP_FAILED);
  *again = 1;
}
