// Alarms, POSIX timers and timer descriptors. The simulator keeps them, in simulated time.
#include <fcntl.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/devices.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {
namespace {

using channel::kNever;
using channel::TimerSetting;

// A timer_t made in lockstep points at one of these.
struct PosixTimer {
  bool in_use;
  clockid_t clock;
  sigevent event;
  int fd;  // for SIGEV_THREAD: a timer descriptor, which `reader` waits on
  pthread_t reader;
};
std::array<PosixTimer, 256> posix_timers;

PosixTimer* simulated(timer_t timer) {
  const bool ours = timer >= posix_timers.begin() && timer < posix_timers.end();
  return ours ? static_cast<PosixTimer*>(timer) : nullptr;
}

bool is_zero(const timespec& time) { return time.tv_sec == 0 && time.tv_nsec == 0; }

// Reads a timer into `old`, then sets it; either may be null.
int exchange(Op op, std::uint64_t id, TimerSetting setting, clockid_t clock, int flags,
             const itimerspec* wanted, itimerspec* old) {
  const TimeSlice slice;
  if (wanted != nullptr) {
    if (!is_valid(&wanted->it_value) || !is_valid(&wanted->it_interval)) return fail(EINVAL);
    setting.due = is_zero(wanted->it_value)      ? kNever
                  : (flags & TIMER_ABSTIME) != 0 ? deadline_at(clock, &wanted->it_value)
                                                 : deadline_after(&wanted->it_value);
    setting.interval = std::min(span_of(&wanted->it_interval), channel::kEndOfTime);
  }
  self.slot->request.timer = setting;
  if (const long result = call(op, id, wanted != nullptr ? 1 : 0).result; result < 0) {
    return fail(static_cast<int>(-result));
  }
  const TimerSetting& before = self.slot->request.timer;
  if (old != nullptr) {
    *old = {to_timespec(before.interval),
            before.due == kNever ? timespec{} : time_until(before.due)};
  }
  return 0;
}

int exchange_alarm(const itimerval* wanted, itimerval* old) {
  itimerspec spec{};
  if (wanted != nullptr) {
    TIMEVAL_TO_TIMESPEC(&wanted->it_value, &spec.it_value);
    TIMEVAL_TO_TIMESPEC(&wanted->it_interval, &spec.it_interval);
  }
  itimerspec before{};
  const int result = exchange(Op::kTimer, channel::kAlarmTimer, {.signal = SIGALRM},
                              CLOCK_MONOTONIC, 0, wanted != nullptr ? &spec : nullptr, &before);
  if (old != nullptr) {
    TIMESPEC_TO_TIMEVAL(&old->it_value, &before.it_value);
    TIMESPEC_TO_TIMEVAL(&old->it_interval, &before.it_interval);
  }
  return result;
}

int exchange_file(const channel::FakeFile& file, int flags, const itimerspec* wanted,
                  itimerspec* old) {
  join();
  return exchange(Op::kTimerFile, file.inode, {}, file.clock, flags, wanted, old);
}

int exchange_posix(const PosixTimer& timer, int flags, const itimerspec* wanted, itimerspec* old) {
  if (!timer.in_use) return fail(EINVAL);
  if (timer.event.sigev_notify == SIGEV_THREAD) {
    const channel::FakeFile* file = fake_file(timer.fd);
    return file != nullptr ? exchange_file(*file, flags, wanted, old) : fail(EINVAL);
  }
  TimerSetting setting;
  if (timer.event.sigev_notify != SIGEV_NONE) setting.signal = timer.event.sigev_signo;
  if (timer.event.sigev_notify == SIGEV_THREAD_ID) setting.thread = timer.event._sigev_un._tid;
  setting.value = reinterpret_cast<std::uint64_t>(timer.event.sigev_value.sival_ptr);
  return exchange(Op::kTimer, &timer - posix_timers.data(), setting, timer.clock, flags, wanted,
                  old);
}

void* call_on_expiry(void* argument) {
  const PosixTimer timer = *static_cast<PosixTimer*>(argument);
  for (std::uint64_t expiries = 0;;) {
    if (::read(timer.fd, &expiries, sizeof expiries) < 0 && errno != EINTR) return nullptr;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    if (expiries > 0) timer.event.sigev_notify_function(timer.event.sigev_value);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, nullptr);
    expiries = 0;
  }
}

}  // namespace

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

HOOK(int, setitimer, (__itimer_which_t which, const itimerval* wanted, itimerval* old)) {
  if (!in_lockstep() || which != ITIMER_REAL) return REAL(setitimer)(which, wanted, old);
  return exchange_alarm(wanted, old);
}

HOOK(int, getitimer, (__itimer_which_t which, itimerval* current)) {
  if (!in_lockstep() || which != ITIMER_REAL) return REAL(getitimer)(which, current);
  return exchange_alarm(nullptr, current);
}

HOOK(unsigned, alarm, (unsigned seconds)) {
  if (!in_lockstep()) return REAL(alarm)(seconds);
  const itimerval wanted{.it_value = {seconds, 0}};
  itimerval old{};
  exchange_alarm(&wanted, &old);
  const timeval left = old.it_value;
  const bool round_up = left.tv_usec >= 500'000 || (left.tv_sec == 0 && left.tv_usec > 0);
  return static_cast<unsigned>(left.tv_sec) + (round_up ? 1 : 0);
}

HOOK(useconds_t, ualarm, (useconds_t first_us, useconds_t interval_us)) {
  const itimerval wanted{{0, interval_us}, {0, first_us}};
  itimerval old{};
  if (hook_setitimer(ITIMER_REAL, &wanted, &old) != 0) return static_cast<useconds_t>(-1);
  return static_cast<useconds_t>(old.it_value.tv_sec * 1'000'000 + old.it_value.tv_usec);
}

HOOK(int, timerfd_create, (clockid_t clock, int flags)) {
  if (!in_lockstep() || !is_simulated(clock) || (flags & ~(TFD_CLOEXEC | TFD_NONBLOCK)) != 0) {
    return REAL(timerfd_create)(clock, flags);
  }
  return static_cast<int>(libc_result(call(Op::kOpenTimer, flags, clock).result));
}

HOOK(int, timerfd_settime, (int fd, int flags, const itimerspec* wanted, itimerspec* old)) {
  const channel::FakeFile* file = fake_file(fd);
  return file != nullptr ? exchange_file(*file, flags, wanted, old)
                         : REAL(timerfd_settime)(fd, flags, wanted, old);
}

HOOK(int, timerfd_gettime, (int fd, itimerspec* current)) {
  const channel::FakeFile* file = fake_file(fd);
  return file != nullptr ? exchange_file(*file, 0, nullptr, current)
                         : REAL(timerfd_gettime)(fd, current);
}

HOOK(int, timer_create, (clockid_t clock, sigevent* event, timer_t* result)) {
  if (!in_lockstep() || !is_simulated(clock)) return REAL(timer_create)(clock, event, result);
  catch_up();
  auto* timer = std::ranges::find(posix_timers, false, &PosixTimer::in_use);
  if (timer == posix_timers.end()) return fail(EAGAIN);
  *timer = {.in_use = true, .clock = clock};
  timer->event.sigev_signo = SIGALRM;
  if (event != nullptr) timer->event = *event;
  if (timer->event.sigev_notify == SIGEV_THREAD) {
    timer->fd = hook_timerfd_create(clock, TFD_CLOEXEC);
    if (timer->fd < 0 || pthread_create(&timer->reader, nullptr, call_on_expiry, timer) != 0) {
      ::close(timer->fd);
      timer->in_use = false;
      return fail(EAGAIN);
    }
    pthread_detach(timer->reader);
  }
  *result = timer;
  return 0;
}

HOOK(int, timer_settime, (timer_t id, int flags, const itimerspec* wanted, itimerspec* old)) {
  const PosixTimer* timer = simulated(id);
  return timer != nullptr ? exchange_posix(*timer, flags, wanted, old)
                          : REAL(timer_settime)(id, flags, wanted, old);
}

HOOK(int, timer_gettime, (timer_t id, itimerspec* current)) {
  const PosixTimer* timer = simulated(id);
  return timer != nullptr ? exchange_posix(*timer, 0, nullptr, current)
                          : REAL(timer_gettime)(id, current);
}

// Handlers take no simulated time, so none falls behind its timer.
HOOK(int, timer_getoverrun, (timer_t id)) {
  return simulated(id) != nullptr ? 0 : REAL(timer_getoverrun)(id);
}

HOOK(int, timer_delete, (timer_t id)) {
  PosixTimer* timer = simulated(id);
  if (timer == nullptr) return REAL(timer_delete)(id);
  const itimerspec off{};
  if (exchange_posix(*timer, 0, &off, nullptr) != 0) return -1;
  if (timer->event.sigev_notify == SIGEV_THREAD) {
    pthread_cancel(timer->reader);
    ::close(timer->fd);
  }
  timer->in_use = false;
  return 0;
}

}  // namespace hblsim::preload
