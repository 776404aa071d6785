#include "driver_shim/preload/clocks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/hook.h"

namespace hblsim::preload {
namespace {

using channel::kNoDeadline;
using channel::kSecond;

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

timespec reading_of(clockid_t clock, Moment moment) {
  timespec time = to_timespec(moment);
  time.tv_sec += epoch_s(clock);
  return time;
}

long give_time_of_day(Moment moment, timeval* time, void* zone) {
  const timespec now = reading_of(CLOCK_REALTIME, moment);
  if (time != nullptr) *time = {now.tv_sec, now.tv_nsec / 1000};
  return zone != nullptr ? sys(SYS_gettimeofday, nullptr, zone) : 0;
}

time_t give_seconds(Moment moment, time_t* result) {
  const time_t now = reading_of(CLOCK_REALTIME, moment).tv_sec;
  if (result != nullptr) *result = now;
  return now;
}

Moment as_deadline(Moment moment) {
  if (moment >= kNoDeadline) return kNoDeadline;
  if (self.restarted_from != nullptr)
    report_escape("was waiting on the real clock when its process joined");
  return moment;
}

bool traps_rdtsc() { return settings().trap_rdtsc && !session.under_valgrind; }

Served sleep_on(clockid_t clock, bool absolute, const timespec* time, timespec* left) {
  if (!is_simulated(clock) || time == nullptr || !is_valid(time)) return {};
  const Moment deadline = absolute ? deadline_at(clock, time) : deadline_after(time);
  if (deadline <= local_time()) {
    note_empty_poll();
    return 0;
  }
  if (block(waiting_in("a sleep", deadline), OnSignal::kFail, [] { return false; }) != EINTR) {
    return 0;
  }
  if (!absolute && left != nullptr) *left = time_until(deadline);
  return -EINTR;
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

Moment span_of(const timespec* span) {
  if (span == nullptr) return kNoDeadline;
  return std::min(Moment{span->tv_sec} * kSecond + span->tv_nsec * 1000, kNoDeadline);
}

Moment deadline_after(const timespec* span) {
  if (self.restarted_from == nullptr || span_of(span) == kNoDeadline) {
    return as_deadline(local_time() + span_of(span));
  }
  const Moment start = span_of(self.restarted_from) - Moment{epoch_s(CLOCK_MONOTONIC)} * kSecond;
  return as_deadline(std::max<Moment>(start + span_of(span), 0));
}

Moment deadline_at(clockid_t clock, const timespec* moment) {
  if (span_of(moment) == kNoDeadline) return kNoDeadline;
  return as_deadline(std::max<Moment>(span_of(moment) - Moment{epoch_s(clock)} * kSecond, 0));
}

timespec to_timespec(Moment span) {
  const auto seconds = static_cast<time_t>(span / kSecond);
  return {seconds, static_cast<long>(span - Moment{seconds} * kSecond) / 1000};
}

timespec time_until(Moment deadline) {
  return to_timespec(std::max<Moment>(deadline - local_time(), 0));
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
  return start + static_cast<std::uint64_t>(read_clock() * settings().tsc_mhz / 1'000'000);
}

long open_cpuinfo(int flags) {
  const long real = sys(SYS_open, "/proc/cpuinfo", flags);
  if (real < 0 || !traps_rdtsc()) return real;
  const long copy = sys(SYS_memfd_create, "cpuinfo", MFD_CLOEXEC);
  channel::Text<512> text;
  std::size_t held = 0;
  for (bool starts_line = true;;) {
    held += std::max(sys(SYS_read, real, text.data() + held, text.size() - held), 0L);
    if (held == 0) break;
    const auto* const end = static_cast<const char*>(std::memchr(text.data(), '\n', held));
    const std::size_t length = end != nullptr ? end + 1 - text.data() : held;
    if (starts_line && length > 7 && std::memcmp(text.data(), "cpu MHz", 7) == 0) {
      channel::Text<32> rate;
      sys(SYS_write, copy, rate.data(),
          std::snprintf(rate.data(), rate.size(), "cpu MHz\t\t: %u.000\n", settings().tsc_mhz));
    } else {
      sys(SYS_write, copy, text.data(), length);
    }
    starts_line = end != nullptr;
    std::memmove(text.data(), text.data() + length, held -= length);
  }
  sys(SYS_lseek, copy, 0, SEEK_SET);
  sys(SYS_dup3, copy, real, flags & O_CLOEXEC);
  sys(SYS_close, copy);
  return real;
}

Served serve_clock_call(SystemCall& call) {
  if (!in_lockstep()) return {};
  switch (call.number) {
    case SYS_clock_gettime:
      if (!is_simulated(call.arg<clockid_t>(0))) return {};
      *call.arg<timespec*>(1) = reading_of(call.arg<clockid_t>(0), read_clock_by_system_call());
      return 0;
    case SYS_gettimeofday:
      return give_time_of_day(read_clock_by_system_call(), call.arg<timeval*>(0),
                              call.arg<void*>(1));
    case SYS_time:
      return give_seconds(read_clock_by_system_call(), call.arg<time_t*>(0));
    case SYS_times: {
      if (const long result = call.run(); result == -EFAULT) return result;
      constexpr long kTicksPerSecond = 100;
      const timespec now = reading_of(CLOCK_MONOTONIC, read_clock_by_system_call());
      // Linux's count starts near 2^32 of its own ticks, and must not seem to run backwards.
      return (long{1} << 32) + now.tv_sec * kTicksPerSecond + now.tv_nsec / 10'000'000;
    }
    case SYS_nanosleep:
      return sleep_on(CLOCK_MONOTONIC, false, call.arg<const timespec*>(0), call.arg<timespec*>(1));
    case SYS_clock_nanosleep:
      return sleep_on(call.arg<clockid_t>(0), (call.args[1] & TIMER_ABSTIME) != 0,
                      call.arg<const timespec*>(2), call.arg<timespec*>(3));
    case SYS_sched_yield:
      note_empty_poll();
      catch_up();
      return 0;
    default:
      return {};
  }
}

HOOK(int, clock_gettime, (clockid_t clock, timespec* time)) {
  if (!in_lockstep() || !is_simulated(clock)) return REAL(clock_gettime)(clock, time);
  *time = reading_of(clock, read_clock());
  return 0;
}

HOOK(int, gettimeofday, (timeval * time, void* zone)) {
  if (!in_lockstep()) return REAL(gettimeofday)(time, zone);
  give_time_of_day(read_clock(), time, zone);
  return 0;
}

HOOK(time_t, time, (time_t * result)) {
  if (!in_lockstep()) return REAL(time)(result);
  // libnl seeds its port id with it. Listing the devices takes no time, by netlink as by sysfs.
  return give_seconds(self.opening_rdma_netlink ? local_time() : read_clock(), result);
}

}  // namespace hblsim::preload
