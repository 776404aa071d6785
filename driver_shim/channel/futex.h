// System calls that bypass libc, and so its errno and its cancellation points. In the shim they
// are not caught.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

namespace hblsim::channel {

// Returns the kernel's result: a negated errno on failure.
template <class A = long, class B = long, class C = long, class D = long, class E = long,
          class F = long>
long sys(long number, A a = 0, B b = 0, C c = 0, D d = 0, E e = 0, F f = 0) {
  register long r10 asm("r10") = (long)d;
  register long r8 asm("r8") = (long)e;
  register long r9 asm("r9") = (long)f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"((long)a), "S"((long)b), "d"((long)c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

using Futex = std::atomic<std::uint32_t>;

// Sleeps while `word` holds `value`. Gives -ETIMEDOUT once `limit_us` of wall time have passed.
inline long futex_wait(Futex& word, std::uint32_t value, std::int64_t limit_us) {
  const timespec limit{limit_us / 1'000'000, limit_us % 1'000'000 * 1000};
  return sys(SYS_futex, &word, FUTEX_WAIT, value, &limit);
}

inline void futex_wake(Futex& word) { sys(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

// For a word that counts events.
inline void post(Futex& counter) {
  ++counter;
  futex_wake(counter);
}

}  // namespace hblsim::channel
