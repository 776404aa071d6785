#include "driver_shim/host/scheduler.h"

#include <fmt/core.h>

#include <algorithm>

#include "driver_shim/host/slot_repair.h"

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;
using channel::Op;
using channel::WakeReason;
using Space = channel::Watch::Space;
using ThreadState = Thread::State;

// The shim does not see all that ends a wait, so waiters test again whenever the run will be idle
// for kIdleGap, and at least every kRetestInterval.
constexpr Time kIdleGap = 100us;
constexpr Time kRetestInterval = 1ms;

// Whether other threads and the model must first catch up with the caller's clock.
bool needs_model_time(Op op) { return op != Op::kWait && op != Op::kWake; }

}  // namespace

Scheduler::Scheduler(kernel::System& system, const Params& params, Log& log,
                     channel::Channel& channel, pid_t reaper, const Launch& launch,
                     const std::function<void()>& while_waiting)
    : run_(system, params, log, channel, reaper, while_waiting),
      on_slice_(launch.on_slice),
      pin_(launch.cpu, channel) {
  if (params.cpu_scale != 0)
    run_.reproducibility.lose("programs were charged their measured CPU time");
  run_.system.on_memory_written = [this](std::uint64_t offset, std::uint64_t bytes) {
    ++run_.progress;
    run_.table.wake_watchers(Space::kDriverMemory, offset, bytes);
    run_.table.wake_spinners(nullptr, now());
  };
  run_.system.on_pinned_memory_written = [this](kernel::Process& owner) {
    ++run_.progress;
    run_.table.wake_for_dma(owner);
  };
  run_.system.on_registers_changed = [this] {
    run_.table.wake_watchers(Space::kRegisters, 0, ~std::uint64_t{0});
  };
}

Scheduler::~Scheduler() {
  run_.system.on_memory_written = [](std::uint64_t, std::uint64_t) {};
  run_.system.on_pinned_memory_written = [](kernel::Process&) {};
  run_.system.on_registers_changed = [] {};
}

Scheduler::Plan Scheduler::plan(Time limit) const {
  if (!in_sync() || run_.monitor.notified()) return {State::kResyncing};
  Thread* const first = run_.table.first();
  const Time due = first != nullptr ? first->due : kNever;
  if (due <= now()) return {State::kRunningThread, first};
  const Time next = std::min(due, run_.model.next_activity());
  const auto in = [&](State state) { return Plan{state, first, due, next}; };
  const bool idle_gap = next - now() > kIdleGap;
  if (run_.retest_wanted && (idle_gap || now() - retested_at_ >= kRetestInterval)) {
    return in(State::kRetesting);
  }
  if (idle_gap && gate_.deadlocked()) return in(State::kRefusingConnect);
  if (!has_threads() && !releasing()) return in(State::kEmpty);
  const bool outside = awaits_outside();
  if (ProgramClock::may_be_distant(next)) {
    // While something outside is awaited, a deadline that is days away may as well be none.
    const channel::Moment reach = next != kNever ? run_.clock.at(next) + channel::kSecond
                                  : outside      ? run_.clock.at(now() + 24h)
                                                 : channel::kNoDeadline - 1;
    if (const channel::Moment deadline = first_distant_deadline();
        deadline <= reach && (limit == kNever || deadline <= run_.clock.at(limit))) {
      return in(next == kNever && !outside ? State::kSkipping : State::kApproaching);
    }
  }
  if (next == kNever && (outside || limit == kNever)) return in(State::kStalled);
  return in(outside && paced_ && !releasing() ? State::kPacing : State::kRunningModel);
}

bool Scheduler::step(Time limit) {
  releases_.collect();
  if (in_sync() && !run_.monitor.notified()) membership_.poll();
  const auto [state, thread, thread_due, next] = plan(limit);
  limit = std::min(limit, thread_due);
  switch (state) {
    case State::kResyncing:
      membership_.resync(in_sync() ? Cause::kWallTime : Cause::kSimulation);
      break;
    case State::kRunningThread:
      run_thread(*thread);
      break;
    case State::kRetesting:
      retest_waiters();
      break;
    case State::kRefusingConnect:
      gate_.open();
      break;
    case State::kApproaching:
    case State::kSkipping:
      run_.clock.approach(first_distant_deadline(), state == State::kSkipping);
      run_.table.update_distant_deadlines();
      break;
    case State::kEmpty:
      return run_empty(next, limit);
    case State::kStalled:
      return await_outside();
    case State::kPacing:
    case State::kRunningModel:
      if (run_.monitor.sleeps_on_timer() && !releasing()) {
        run_.reproducibility.lose(
            "simulated time passed while a program outside lockstep slept on a real clock");
      }
      if (state == State::kPacing && !keep_pace(std::min(next, limit))) break;
      ++run_.moves;
      run_model(limit);
  }
  return true;
}

void Scheduler::run_thread(Thread& thread) {
  thread.due = kNever;
  thread.slot->clock = std::max(thread.clock(), now()).count();
  if (thread.state == ThreadState::kRequesting && !requests_.execute(thread)) return;
  while (run_time_slice(thread)) {
    if (needs_model_time(thread.slot->request.op) && thread.clock() > now()) {
      return run_.table.enqueue(thread, ThreadState::kRequesting);
    }
    if (!requests_.execute(thread)) return;
  }
}

// Gives whether the thread came back with a request.
bool Scheduler::run_time_slice(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  thread.state = ThreadState::kRunning;
  slot.model_now = now().count();
  pin_.prepare_hand_off(slot);
  const Time start = thread.clock();
  ThreadHandoff::Outcome outcome{};
  do {
    outcome = run_.handoff.run(thread);
    if (const char* field = repair(slot)) {
      run_.log.warn("damaged channel",
                    fmt::format("{} sent an impossible {}: the program has written over the shim's "
                                "memory, so look for a stray pointer",
                                thread.name, field));
    }
  } while (outcome == ThreadHandoff::Outcome::kReturned && requests_.handle_notice(thread));
  requests_.post_stores(thread);
  if (const Time busy = std::min(Time{std::exchange(slot.busy, 0)}, thread.clock());
      on_slice_ && busy > Time{0}) {
    // A loop that turns out to have been computing did so before this slice.
    const Time end = thread.clock();
    on_slice_({slot.ordinal, slot.rank, std::min(start, end - busy), end, busy});
  }
  const bool in_vain = outcome == ThreadHandoff::Outcome::kReturned &&
                       slot.request.op == Op::kWait && slot.request.wait.again;
  if (!in_vain) {
    ++run_.moves;
    run_.retest_wanted = true;
    thread.wait = {};
    run_.table.wake_spinners(nullptr, thread.clock());
  }
  if (outcome == ThreadHandoff::Outcome::kReturned) return true;
  thread.state = ThreadState::kOutside;
  thread.preempted = outcome == ThreadHandoff::Outcome::kPreempted;
  thread.ever_preempted = true;
  thread.moves_when_left = run_.moves;
  if (thread.preempted)
    run_.log.print(Topic::kProcess, "{} {}", thread.name, host::describe(thread));
  expect_changes();
  return false;
}

void Scheduler::retest_waiters() {
  run_.retest_wanted = false;
  retested_at_ = now();
  const bool anyone_waits = std::ranges::any_of(run_.table.threads(), [](const auto& thread) {
    return thread->state == ThreadState::kOutside ||
           (thread->state == ThreadState::kParked && thread->wait.retest);
  });
  if (!anyone_waits) return;
  if (run_.monitor.reactive()) membership_.resync(Cause::kSimulation);
  retest(Cause::kSimulation);
}

// Gives whether any waiter found what it waits for.
bool Scheduler::retest(Cause cause) {
  const std::uint64_t before = run_.moves;
  const auto can_retest = [](const Thread& thread) {
    return thread.wait.retest && !thread.stopped && thread.clock() <= now();
  };
  for (Thread* thread : run_.table.parked(can_retest)) {
    if (!in_sync() || run_.moves != before) break;
    run_.table.wake(*thread, WakeReason::kEvent, now());
    run_thread(*thread);
    if (cause == Cause::kWallTime && run_.moves != before) {
      run_.reproducibility.lose(
          fmt::format("{} waited for input from outside the run", thread->name));
    }
  }
  return run_.moves != before;
}

channel::Moment Scheduler::first_distant_deadline() const {
  return std::min(run_.table.first_distant_deadline(), run_.clock.first_distant_timer());
}

bool Scheduler::awaits_outside() const {
  return run_.monitor.active() ||
         std::ranges::any_of(run_.table.threads(), [&](const auto& thread) {
           const bool waits_for_io = thread->state == ThreadState::kParked && thread->wait.on_io;
           return (waits_for_io && thread->wait.outside) ||
                  (run_.monitor.listening() &&
                   (waits_for_io || thread->state == ThreadState::kOutside));
         });
}

void Scheduler::run_model(Time limit) {
  const bool looks_at_memory = std::ranges::any_of(run_.table.threads(), [](const auto& thread) {
    return thread->state == ThreadState::kOutside ||
           (thread->state == ThreadState::kParked &&
            (thread->wait.on_dma || !thread->own_memory.empty()));
  });
  if (!looks_at_memory && !run_.monitor.active())
    run_.system.begin_dma_batch(run_.model.end_of_run(limit));
  run_.model.run(limit);
  run_.system.end_dma_batch();
}

// Gives whether `next` may be reached now.
bool Scheduler::keep_pace(Time next) {
  Time limit = pacer_.limit(now(), WallClock::exactly_now());
  if (next <= limit + 1ms) return true;
  run_.monitor.await_notification(std::chrono::ceil<std::chrono::microseconds>(
      std::min<Time>(next - limit, Pacer::kLongestSleep)));
  limit = pacer_.limit(now(), WallClock::exactly_now());
  ++run_.moves;
  if (limit > now()) run_model(std::min(limit, next));
  if (!run_.monitor.notified() && now() < next) retest(Cause::kWallTime);
  return false;
}

// The model finishes what is under way, but does not run on to its distant timers.
bool Scheduler::run_empty(Time next, Time limit) {
  if (next != kNever && next - now() <= kIdleGap) {
    run_model(std::min(limit, next + kIdleGap));
  } else {
    run_.monitor.await_notification(5 * Pacer::kLongestSleep);
  }
  return run_.monitor.active() || run_.monitor.listening();
}

bool Scheduler::await_outside() {
  const bool may_come = awaits_outside();
  run_.monitor.await_notification(Pacer::kLongestSleep);
  if (run_.monitor.notified()) return true;
  run_.table.wake_spinners(nullptr, now());
  if (run_.table.first() != nullptr) {
    run_.reproducibility.lose("memory that a thread spun on was changed from outside the run");
  }
  return retest(Cause::kWallTime) || may_come || run_.table.first() != nullptr;
}

bool Scheduler::stopped_in_debugger() const {
  return std::ranges::any_of(list_tasks({run_.reaper}), [](const Task& task) {
    return task.state == Task::State::kInDebugger;
  });
}

std::vector<std::string> Scheduler::describe() const {
  std::vector<std::string> lines;
  for (const auto& thread : run_.table.threads()) {
    lines.push_back(fmt::format("{} {}", thread->name, host::describe(*thread)));
  }
  for (std::string& line : run_.monitor.describe()) lines.push_back(std::move(line));
  return lines;
}

Result Scheduler::result() const {
  const std::vector<std::string>& reasons = run_.reproducibility.reasons();
  return {.reproducible = reasons.empty(),
          .reasons = reasons,
          .turns = run_.handoff.count(),
          .traps = requests_.traps(),
          .skipped = skipped()};
}

}  // namespace hblsim::host
