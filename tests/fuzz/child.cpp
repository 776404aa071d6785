#include "tests/fuzz/child.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>
#include <stdexcept>

// The linker's bounds of libFuzzer's coverage counters; null in a build with none.
extern "C" [[gnu::weak]] std::uint8_t __start___sancov_cntrs[];
extern "C" [[gnu::weak]] std::uint8_t __stop___sancov_cntrs[];

namespace hblsim::fuzz {
namespace {

constexpr rlimit kCpuSeconds{10, 10};
constexpr long kMemoryKiB = 1 << 20;
constexpr int kFalse = 100;  // no sanitizer exits with these
constexpr int kTrue = 101;

// An exception must not unwind into the parent's code.
int status_of(const std::function<bool()>& body) noexcept { return body() ? kTrue : kFalse; }

}  // namespace

bool in_child(const std::function<bool()>& body) {
  const std::span<std::uint8_t> counters(+__start___sancov_cntrs, +__stop___sancov_cntrs);
  static auto* const shared = static_cast<std::uint8_t*>(mmap(
      nullptr, counters.size() + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = fork();
  if (child == 0) {
    setrlimit(RLIMIT_CPU, &kCpuSeconds);
    const int status = status_of(body);
    std::copy(counters.begin(), counters.end(), shared);
    _exit(status);
  }
  int status = 0;
  rusage usage{};
  while (wait4(child, &status, 0, &usage) < 0 && errno == EINTR) continue;
  if (!WIFEXITED(status) || WEXITSTATUS(status) < kFalse || usage.ru_maxrss > kMemoryKiB) {
    throw std::runtime_error(
        fmt::format("the child ended with wait status {:#x}, after {} s and {} KiB", status,
                    usage.ru_utime.tv_sec, usage.ru_maxrss));
  }
  std::copy_n(shared, counters.size(), counters.begin());
  return WEXITSTATUS(status) == kTrue;
}

bool is_taken(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::invalid_argument& refusal) {
    fmt::print(stderr, "refused: {}\n", refusal.what());
    return false;
  }
  return true;
}

}  // namespace hblsim::fuzz
