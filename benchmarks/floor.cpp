#include "benchmarks/floor.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <system_error>

namespace hblsim::speed {
namespace {

constexpr int kRepeats = 30'000;
constexpr std::size_t kPageBytes = 4096;

template <class Step>
double seconds_each(const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kRepeats; ++i) step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kRepeats;
}

void* map_page(int protection, int sharing) {
  void* const page = mmap(nullptr, kPageBytes, protection, sharing | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return page;
}

using Runner = std::atomic<std::uint32_t>;  // which of the two processes may run

void give(Runner& runner, std::uint32_t to) {
  runner = to;
  syscall(SYS_futex, &runner, FUTEX_WAKE, 1);
}

void await(Runner& runner, std::uint32_t mine) {
  while (runner != mine) syscall(SYS_futex, &runner, FUTEX_WAIT, 1 - mine, nullptr);
}

}  // namespace

double seconds_per_trap() {
  struct sigaction skip {};
  struct sigaction before {};
  skip.sa_flags = SA_SIGINFO;
  skip.sa_sigaction = [](int, siginfo_t*, void* context) {
    constexpr int kStoreBytes = 3;
    static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] += kStoreBytes;
  };
  void* const page = map_page(PROT_NONE, MAP_PRIVATE);
  sigaction(SIGSEGV, &skip, &before);
  const double seconds = seconds_each([page] {
    asm volatile("movq %%rax, (%%rdi)" : : "D"(page) : "memory");
  });
  sigaction(SIGSEGV, &before, nullptr);
  munmap(page, kPageBytes);
  return seconds;
}

double seconds_per_handoff() {
  cpu_set_t all;
  cpu_set_t one{};
  sched_getaffinity(0, sizeof all, &all);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);

  Runner& runner = *static_cast<Runner*>(map_page(PROT_READ | PROT_WRITE, MAP_SHARED));
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) {
    seconds_each([&] {
      await(runner, 1);
      give(runner, 0);
    });
    _exit(0);
  }
  const double seconds = seconds_each([&] {
    give(runner, 1);
    await(runner, 0);
  });
  waitpid(child, nullptr, 0);
  munmap(&runner, kPageBytes);
  sched_setaffinity(0, sizeof all, &all);
  return seconds;
}

}  // namespace hblsim::speed
