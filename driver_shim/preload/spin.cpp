#include "driver_shim/preload/spin.h"

#include <algorithm>
#include <ctime>

#include "driver_shim/preload/cpu_meter.h"
#include "driver_shim/preload/detour.h"
#include "driver_shim/preload/emulate.h"
#include "driver_shim/preload/interpret.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/loop_trace.h"
#include "driver_shim/preload/polling.h"

namespace hblsim::preload {
namespace {

using Verdict = LoopTrace::Verdict;

constexpr greg_t kTrapFlag = 0x100;
constexpr long kTickNs = 4'000'000;  // of the thread's CPU time
constexpr long kQuickLookNs = 12'000;
constexpr int kQuickLooks = 24;  // after each spin
constexpr unsigned kSpinsBeforeDetour = 8;
constexpr unsigned kMostLooksInVain = 256;  // one after another

// CPU time without a call or a trap, after which a thread that is not known to be idle is parked.
constexpr long kPollingLimitNs = 20'000'000;
constexpr long kUnknownLimitNs = 2'000'000'000;
constexpr Picoseconds kFirstForcedWait = 100'000'000;
constexpr Picoseconds kLongestForcedWait = 1'000'000'000'000;

// Marks the shim's timer signals.
char timer_tag;

struct Spinner {
  int cpu_timer = -1;
  int quick_timer = -1;
  int quick_looks = 0;
  bool quick_armed = false;
  bool debugged = false;
  bool stepping = false;
  std::uint64_t activity = 0;  // self.activity when last looked at
  long quiet_ticks = 0;
  long quiet_since_ns = 0;
  long unknown_limit_ns = kUnknownLimitNs;
  Picoseconds forced_wait = 0;
  unsigned interpreted_spins = 0;
  unsigned looks_in_vain = 0;
  bool polled_lately = false;  // a forced park ended because the memory did change
};
constinit thread_local Spinner spinner;

// Only the thread in its time slice steps.
LoopTrace trace;

int create_timer(clockid_t clock) {
  sigevent event{};
  event.sigev_value.sival_ptr = &timer_tag;
  event.sigev_signo = spin_timer_signal();
  event.sigev_notify = SIGEV_THREAD_ID;
  event._sigev_un._tid = self.slot->tid;
  int timer = -1;
  sys(SYS_timer_create, clock, &event, &timer);
  return timer;
}

void set_timer(int timer, long first_ns, long interval_ns) {
  const itimerspec setting{{0, interval_ns}, {0, first_ns}};
  sys(SYS_timer_settime, timer, 0, &setting, nullptr);
}

long quiet_ns() { return spinner.quiet_ticks == 0 ? 0 : cpu_time_ns() - spinner.quiet_since_ns; }

void park_idle() {
  channel::Wait wait = waiting_in("a loop that spins on its memory");
  trace.watch_reads(*self.slot);
  note_progress();
  park(wait);
}

// Returns whether something woke it before its deadline.
bool park_by_force(const char* what, bool on_dma) {
  spinner.forced_wait = std::clamp(2 * spinner.forced_wait, kFirstForcedWait, kLongestForcedWait);
  channel::Wait wait = waiting_in(what, local_time() + spinner.forced_wait);
  wait.forced = true;
  wait.on_dma = on_dma;
  const bool woken = park(wait) == WakeReason::kEvent;
  if (woken) spinner.forced_wait = 0;
  spinner.activity = self.activity;
  spinner.quiet_since_ns = cpu_time_ns();
  return woken;
}

// A loop that reads a word and counts may be a wait or a computation. If the word has not changed
// by the end of the loop's time, that was computation.
void poll_for(Picoseconds computed) {
  trace.watch_reads(*self.slot);
  const channel::Wait wait = waiting_in("a loop that reads its memory", local_time() + computed);
  if (park(wait) == WakeReason::kDeadline) self.slot->busy += computed;
}

void act_on(Verdict verdict) {
  const TimeSlice slice;
  // Time that was spent spinning is waiting, and the model says how long that lasts.
  const Picoseconds computed = take_cpu_time();
  if (verdict == Verdict::kIdle) {
    spinner.quick_looks = kQuickLooks;
    return park_idle();
  }
  if (computed != 0) return verdict == Verdict::kPolling ? poll_for(computed) : spend(computed);
  if (verdict == Verdict::kPolling && (spinner.polled_lately || quiet_ns() >= kPollingLimitNs)) {
    trace.watch_reads(*self.slot);
    spinner.quick_looks = spinner.polled_lately ? kQuickLooks : 0;
    spinner.polled_lately = park_by_force("a loop that polls its memory and counts", false);
  } else if (quiet_ns() >= spinner.unknown_limit_ns) {
    // A loop that a card's write has ended is likely to be a spin, and to come again.
    const bool woken = park_by_force("a long loop that makes no call", true);
    spinner.unknown_limit_ns =
        woken ? 0 : std::min(2 * spinner.unknown_limit_ns + kTickNs, kUnknownLimitNs);
  } else {
    expect_spin();
  }
}

// Goes on until there is a verdict, or the CPU must take the next step.
Verdict follow(ucontext_t& context) {
  Verdict verdict = trace.step(context);
  while (verdict == Verdict::kUndecided && settings().fast_paths && interpret(context))
    verdict = trace.step(context);
  return verdict;
}

// A loop that has often been idle calls this in each iteration, and so needs no timer.
bool on_loop_detour(ucontext_t& context) {
  if (!in_lockstep() || self.outside) return false;
  const TimeSlice slice;
  const greg_t start = context.uc_mcontext.gregs[REG_RIP];
  spinner.stepping = false;
  trace.clear();
  if (follow(context) == Verdict::kIdle) {
    spinner.looks_in_vain = 0;
    park_idle();
    return true;
  }
  if (context.uc_mcontext.gregs[REG_RIP] == start || ++spinner.looks_in_vain >= kMostLooksInVain)
    remove_detour(start);
  return true;
}

void take_step(ucontext_t& context) {
  const Verdict verdict = follow(context);
  if (verdict == Verdict::kIdle && !spinner.stepping &&
      ++spinner.interpreted_spins % kSpinsBeforeDetour == 0) {
    add_detour(context, on_loop_detour);
  }
  spinner.stepping = verdict == Verdict::kUndecided;
  if (spinner.stepping) {
    remove_detour(context.uc_mcontext.gregs[REG_RIP]);
    context.uc_mcontext.gregs[REG_EFL] |= kTrapFlag;
  } else {
    act_on(verdict);
  }
}

// Returns whether this tick of CPU time calls for a look.
bool count_tick() {
  if (spinner.activity != self.activity) {
    spinner.activity = self.activity;
    spinner.quiet_ticks = 0;
    spinner.forced_wait = 0;
    return false;
  }
  if (spinner.quiet_ticks++ == 0) {
    spinner.quiet_since_ns = cpu_time_ns();
    spinner.debugged = being_debugged();
  }
  // Stepping is slow, so a long computation is looked at less and less often.
  return spinner.unknown_limit_ns == 0 || spinner.quiet_ticks < 8 || spinner.quiet_ticks % 4 == 0;
}

}  // namespace

int spin_timer_signal() { return session.under_valgrind ? SIGRTMAX - 1 : SIGSEGV; }

void start_spin_timers() {
  spinner = {};
  if (!settings().park_spinners) return;
  spinner.cpu_timer = create_timer(CLOCK_THREAD_CPUTIME_ID);
  spinner.quick_timer = create_timer(CLOCK_MONOTONIC);
  set_timer(spinner.cpu_timer, kTickNs, kTickNs);
}

void stop_spin_timers() {
  sys(SYS_timer_delete, spinner.cpu_timer);
  sys(SYS_timer_delete, spinner.quick_timer);
  spinner = {};
}

void expect_spin() {
  if (spinner.quick_looks == 0 || spinner.quick_armed) return;
  // Each look that finds no spin makes the next wait longer.
  const long delay_ns = kQuickLookNs << (kQuickLooks - spinner.quick_looks--) / 4;
  spinner.quick_armed = true;
  set_timer(spinner.quick_timer, delay_ns, 0);
}

void expect_no_spin() {
  spinner.quick_looks = 0;
  if (spinner.quick_armed) set_timer(spinner.quick_timer, 0, 0);
  spinner.quick_armed = false;
}

bool on_spin_timer(const siginfo_t& info, ucontext_t& context) {
  if (info.si_value.sival_ptr != &timer_tag) return false;
  const bool quick = info.si_timerid == spinner.quick_timer;
  if (quick) spinner.quick_armed = false;
  // A parked thread sets the quick timer again when it wakes.
  if (self.shim_depth > 0 && self.slot->owner == channel::kSimulatorSide) return true;
  const std::uintptr_t address = context.uc_mcontext.gregs[REG_RIP];
  if (!in_lockstep() || self.outside || is_shim_code(address) ||
      (quick && !trace.seen_before(address))) {
    if (quick) expect_spin();
    return true;
  }
  if (spinner.stepping && spinner.activity == self.activity) return true;
  if (!quick && !count_tick()) return true;
  const TimeSlice slice(TimeSlice::CpuTime::kKeep);
  if (spinner.activity != self.activity) spinner.quiet_ticks = 0;
  spinner.activity = self.activity;
  // A debugger would take the steps for its own, and valgrind has none.
  if (spinner.debugged || session.under_valgrind) {
    act_on(Verdict::kOther);
  } else {
    spinner.stepping = false;
    trace.clear();
    take_step(context);
  }
  return true;
}

bool on_single_step(ucontext_t& context) {
  context.uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
  // A signal handler or a trap may have come between two steps.
  if (!spinner.stepping || spinner.activity != self.activity || !in_lockstep()) {
    spinner.stepping = false;
    return true;
  }
  const TimeSlice slice(TimeSlice::CpuTime::kKeep);
  take_step(context);
  return true;
}

}  // namespace hblsim::preload
