#include "driver_shim/preload/timers.h"

#include <sys/time.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <csignal>
#include <span>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

using channel::kNoDeadline;
using channel::TimerSetting;

constexpr const char* kCpuTimer = "has a timer on CPU time, such as a profiler's SIGPROF";
constexpr const char* kRealTimerFile = "has a timerfd from before it joined, on the real clock";

// Linux makes each timer, and so checks and numbers it; in lockstep it is never armed there.
struct PosixTimer {
  TimerSetting target() const { return {.signal = signal, .thread = thread, .value = value}; }

  std::atomic<bool> in_use;
  int id;
  clockid_t clock;
  int signal;
  int thread;
  std::uint64_t value;
};
constinit std::array<PosixTimer, 1024> posix_timers{};
std::atomic<std::size_t> timers_used = 0;

std::span<PosixTimer> timers() { return std::span(posix_timers).first(timers_used); }

PosixTimer* find_timer(int id) {
  for (PosixTimer& timer : timers()) {
    if (timer.in_use && timer.id == id) return &timer;
  }
  return nullptr;
}

bool is_zero(const timespec& time) { return time.tv_sec == 0 && time.tv_nsec == 0; }

// Reads a timer into `old`, then sets it; either may be null.
long exchange(Op op, std::uint64_t id, TimerSetting setting, clockid_t clock, long flags,
              const itimerspec* wanted, itimerspec* old) {
  if (wanted != nullptr) {
    if (!is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval)) return -EINVAL;
    setting.due = is_zero(wanted->it_value)      ? kNoDeadline
                  : (flags & TIMER_ABSTIME) != 0 ? deadline_at(clock, &wanted->it_value)
                                                 : deadline_after(&wanted->it_value);
    setting.interval = span_of(&wanted->it_interval);
  }
  {
    const TimeSlice slice;
    self.slot->request.timer = setting;
    if (const long result = call(op, id, wanted != nullptr ? 1 : 0).result; result < 0) {
      return result;
    }
    setting = self.slot->request.timer;
  }
  if (old != nullptr) {
    *old = {to_timespec(setting.interval),
            setting.due == kNoDeadline ? timespec{} : time_until(setting.due)};
  }
  return 0;
}

long exchange_alarm(const itimerval* wanted, itimerval* old) {
  itimerspec spec{};
  if (wanted != nullptr) {
    TIMEVAL_TO_TIMESPEC(&wanted->it_value, &spec.it_value);
    TIMEVAL_TO_TIMESPEC(&wanted->it_interval, &spec.it_interval);
  }
  itimerspec before{};
  const long result = exchange(Op::kTimer, channel::kAlarmTimer, {.signal = SIGALRM},
                               CLOCK_MONOTONIC, 0, wanted != nullptr ? &spec : nullptr, &before);
  if (old != nullptr) {
    TIMESPEC_TO_TIMEVAL(&old->it_value, &before.it_value);
    TIMESPEC_TO_TIMEVAL(&old->it_interval, &before.it_interval);
  }
  return result;
}

long set_alarm(unsigned seconds) {
  const itimerval wanted{.it_value = {seconds, 0}};
  itimerval old{};
  exchange_alarm(&wanted, &old);
  const timeval left = old.it_value;
  const bool round_up = left.tv_usec >= 500'000 || (left.tv_sec == 0 && left.tv_usec > 0);
  return left.tv_sec + (round_up ? 1 : 0);
}

Served set_interval_timer(const SystemCall& call) {
  const auto* wanted = call.arg<const itimerval*>(1);
  if (call.arg<int>(0) != ITIMER_REAL && wanted != nullptr && timerisset(&wanted->it_value)) {
    report_escape(kCpuTimer);
  }
  if (call.arg<int>(0) != ITIMER_REAL || !in_lockstep()) return {};
  const itimerval off{};
  return exchange_alarm(wanted != nullptr ? wanted : &off, call.arg<itimerval*>(2));
}

Served exchange_file(int fd, long flags, const itimerspec* wanted, itimerspec* old) {
  const channel::FakeFile* const file = fake_file(fd);
  if (file == nullptr) return {};
  join();
  return exchange(Op::kTimerFile, file->inode, {}, file->clock, flags, wanted, old);
}

Served create_file(clockid_t clock, int flags) {
  if (!is_simulated(clock) || (flags & ~(TFD_CLOEXEC | TFD_NONBLOCK)) != 0) return {};
  if (in_lockstep()) return call(Op::kOpenTimer, flags, clock).result;
  report_escape(kRealTimerFile);
  return {};
}

Served exchange_posix(int id, long flags, const itimerspec* wanted, itimerspec* old) {
  const PosixTimer* const timer = in_lockstep() ? find_timer(id) : nullptr;
  if (timer == nullptr) return {};
  return exchange(Op::kTimer, timer - posix_timers.data(), timer->target(), timer->clock, flags,
                  wanted, old);
}

long create_posix(const SystemCall& call) {
  if (in_lockstep()) catch_up();
  const long result = call.run();
  const auto clock = call.arg<clockid_t>(0);
  if (result == 0 && !is_simulated(clock)) report_escape(kCpuTimer);
  if (result != 0 || !is_simulated(clock)) return result;
  const int id = *call.arg<const int*>(2);
  auto* const timer = std::ranges::find_if(
      posix_timers, [](PosixTimer& one) { return !one.in_use.exchange(true); });
  if (timer == posix_timers.end()) {
    sys(SYS_timer_delete, id);
    return -EAGAIN;
  }
  timer->id = id;
  timer->clock = clock;
  sigevent event{.sigev_value = {id}, .sigev_signo = SIGALRM};
  if (call.args[1] != 0) event = *call.arg<const sigevent*>(1);
  timer->signal = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
  timer->thread = event.sigev_notify == SIGEV_THREAD_ID ? event._sigev_un._tid : 0;
  timer->value = reinterpret_cast<std::uint64_t>(event.sigev_value.sival_ptr);
  timers_used = std::max<std::size_t>(timers_used, timer - posix_timers.data() + 1);
  return 0;
}

void delete_posix(int id) {
  const itimerspec off{};
  exchange_posix(id, 0, &off, nullptr);
  if (PosixTimer* timer = find_timer(id)) timer->in_use = false;
}

}  // namespace

void adopt_real_timers() {
  adopt_real_alarm();
  for (const PosixTimer& timer : timers()) {
    const itimerspec off{};
    itimerspec left{};
    if (timer.in_use) sys(SYS_timer_settime, timer.id, 0, &off, &left);
    if (is_zero(left.it_value)) continue;
    exchange(Op::kTimer, &timer - posix_timers.data(), timer.target(), timer.clock, 0, &left,
             nullptr);
    report_escape("had a timer running on the real clock when it joined");
  }
}

void adopt_real_alarm() {
  const itimerval off{};
  itimerval left{};
  sys(SYS_setitimer, ITIMER_REAL, &off, &left);
  if (timerisset(&left.it_value)) exchange_alarm(&left, nullptr);
}

void make_alarm_real() {
  const itimerval off{};
  itimerval left{};
  exchange_alarm(&off, &left);
  sys(SYS_setitimer, ITIMER_REAL, &left, nullptr);
}

void forget_timers() {
  for (PosixTimer& timer : timers()) timer.in_use = false;
}

Served serve_timer_call(SystemCall& call) {
  const int id = call.arg<int>(0);
  switch (call.number) {
    case SYS_alarm:
      return in_lockstep() ? set_alarm(call.arg<unsigned>(0)) : Served{};
    case SYS_setitimer:
      return set_interval_timer(call);
    case SYS_getitimer:
      if (id != ITIMER_REAL || !in_lockstep()) return {};
      return exchange_alarm(nullptr, call.arg<itimerval*>(1));
    case SYS_timerfd_create:
      return create_file(id, call.arg<int>(1));
    case SYS_timerfd_settime:
      return exchange_file(id, call.args[1], call.arg<const itimerspec*>(2),
                           call.arg<itimerspec*>(3));
    case SYS_timerfd_gettime:
      return exchange_file(id, 0, nullptr, call.arg<itimerspec*>(1));
    case SYS_timer_create:
      return create_posix(call);
    case SYS_timer_settime:
      return exchange_posix(id, call.args[1], call.arg<const itimerspec*>(2),
                            call.arg<itimerspec*>(3));
    case SYS_timer_gettime:
      return exchange_posix(id, 0, nullptr, call.arg<itimerspec*>(1));
    case SYS_timer_delete:
      delete_posix(id);
      return {};
    default:
      return {};
  }
}

}  // namespace hblsim::preload
