#include "driver_shim/preload/clocks.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

using channel::kEndOfTime;
using channel::kNever;

constexpr Picoseconds kSecond = 1'000'000'000'000;

std::int64_t epoch_s(clockid_t clock) {
  switch (clock) {
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
      return session.epoch_s[CLOCK_REALTIME];
    case CLOCK_MONOTONIC_COARSE:
      return session.epoch_s[CLOCK_MONOTONIC];
    case CLOCK_BOOTTIME_ALARM:
      return session.epoch_s[CLOCK_BOOTTIME];
    default:
      return session.epoch_s[clock];
  }
}

timespec read(clockid_t clock) {
  timespec time = to_timespec(read_clock());
  time.tv_sec += epoch_s(clock);
  return time;
}

bool traps_rdtsc() { return settings().trap_rdtsc && !session.under_valgrind; }

// Returns 0 or EINTR.
int sleep_until(Picoseconds deadline, timespec* remaining) {
  if (deadline <= local_time()) {
    note_empty_poll();
    return 0;
  }
  if (block(waiting_in("a sleep", deadline), OnSignal::kFail, [] { return false; }) != EINTR) {
    return 0;
  }
  if (remaining != nullptr) *remaining = time_until(deadline);
  return EINTR;
}

}  // namespace

bool is_simulated(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_TAI ||
         (clock >= CLOCK_MONOTONIC_RAW && clock <= CLOCK_BOOTTIME_ALARM);
}

bool is_valid(const timespec* time) {
  return time == nullptr ||
         (time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < 1'000'000'000);
}

Picoseconds span_of(const timespec* span) {
  if (span == nullptr || span->tv_sec >= kEndOfTime / kSecond) return kNever;
  return span->tv_sec * kSecond + span->tv_nsec * 1000;
}

Picoseconds deadline_after(const timespec* span) {
  const Picoseconds length = span_of(span);
  const Picoseconds now = local_time();
  return length >= kEndOfTime - now ? kNever : now + length;
}

Picoseconds deadline_at(clockid_t clock, const timespec* moment) {
  if (moment == nullptr) return kNever;
  if (moment->tv_sec < epoch_s(clock)) return 0;
  const timespec since_start{moment->tv_sec - epoch_s(clock), moment->tv_nsec};
  return span_of(&since_start);
}

timespec to_timespec(Picoseconds span) { return {span / kSecond, span % kSecond / 1000}; }

timespec time_until(Picoseconds deadline) {
  return to_timespec(std::max<Picoseconds>(deadline - local_time(), 0));
}

void trap_rdtsc(bool on) {
  if (traps_rdtsc()) sys(SYS_prctl, PR_SET_TSC, on ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
}

std::uint64_t real_tsc() {
  trap_rdtsc(false);
  const std::uint64_t cycles = __builtin_ia32_rdtsc();
  trap_rdtsc(true);
  return cycles;
}

std::uint64_t simulated_tsc() {
  // Ahead of any real count that the program has seen, with low bits that every run shares.
  static std::uint64_t start = 0;
  if (start == 0) start = (real_tsc() | ((std::uint64_t{1} << 44) - 1)) + 1;
  const auto time = static_cast<std::uint64_t>(read_clock());
  const std::uint64_t mhz = settings().tsc_mhz;
  return start + time / 1'000'000 * mhz + time % 1'000'000 * mhz / 1'000'000;
}

int open_cpuinfo() {
  if (!traps_rdtsc()) return static_cast<int>(sys(SYS_open, "/proc/cpuinfo", O_RDONLY | O_CLOEXEC));
  const TimeSlice slice;
  FILE* real = REAL(fopen)("/proc/cpuinfo", "re");
  if (real == nullptr) return -errno;
  const int copy = static_cast<int>(sys(SYS_memfd_create, "cpuinfo", MFD_CLOEXEC));
  channel::Text<256> piece;
  while (copy >= 0 && std::fgets(piece.data(), piece.size(), real) != nullptr) {
    if (std::strncmp(piece.data(), "cpu MHz", 7) == 0) {
      std::snprintf(piece.data(), piece.size(), "cpu MHz\t\t: %u.000\n", settings().tsc_mhz);
    }
    sys(SYS_write, copy, piece.data(), std::strlen(piece.data()));
  }
  std::fclose(real);
  sys(SYS_lseek, copy, 0, SEEK_SET);
  return copy;
}

HOOK(int, clock_gettime, (clockid_t clock, timespec* time)) {
  if (!session.joined) return REAL(clock_gettime)(clock, time);
  // Not through the vDSO, whose rdtsc would trap.
  if (!in_lockstep() || !is_simulated(clock)) {
    return static_cast<int>(libc_result(sys(SYS_clock_gettime, clock, time)));
  }
  *time = read(clock);
  return 0;
}

HOOK(int, gettimeofday, (timeval * time, void* zone)) {
  if (!in_lockstep() || time == nullptr) return REAL(gettimeofday)(time, zone);
  if (zone != nullptr) sys(SYS_gettimeofday, nullptr, zone);
  const timespec now = read(CLOCK_REALTIME);
  *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

HOOK(time_t, time, (time_t * result)) {
  if (!in_lockstep()) return REAL(time)(result);
  const time_t now = read(CLOCK_REALTIME).tv_sec;
  if (result != nullptr) *result = now;
  return now;
}

HOOK(int, timespec_get, (timespec * time, int base)) {
  return base == TIME_UTC && hook_clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}

HOOK(int, clock_nanosleep, (clockid_t clock, int flags, const timespec* time, timespec* left)) {
  if (!in_lockstep() || !is_simulated(clock) || time == nullptr || !is_valid(time)) {
    return REAL(clock_nanosleep)(clock, flags, time, left);
  }
  return (flags & TIMER_ABSTIME) != 0 ? sleep_until(deadline_at(clock, time), nullptr)
                                      : sleep_until(deadline_after(time), left);
}

HOOK(int, nanosleep, (const timespec* span, timespec* left)) {
  const int error = hook_clock_nanosleep(CLOCK_REALTIME, 0, span, left);
  return error == 0 ? 0 : fail(error);
}

HOOK(int, thrd_sleep, (const timespec* span, timespec* left)) {
  const int error = hook_clock_nanosleep(CLOCK_REALTIME, 0, span, left);
  return error == 0 ? 0 : error == EINTR ? -1 : -2;
}

HOOK(int, usleep, (useconds_t microseconds)) {
  const timespec span{microseconds / 1'000'000, microseconds % 1'000'000 * 1000L};
  return hook_nanosleep(&span, nullptr);
}

HOOK(unsigned, sleep, (unsigned seconds)) {
  timespec span{seconds, 0};
  return hook_nanosleep(&span, &span) == 0 ? 0 : static_cast<unsigned>(span.tv_sec);
}

HOOK(int, sched_yield, ()) {
  if (!in_lockstep()) return REAL(sched_yield)();
  note_empty_poll();
  catch_up();
  return 0;
}
HOOK_ALIAS(thrd_yield, sched_yield);

}  // namespace hblsim::preload
