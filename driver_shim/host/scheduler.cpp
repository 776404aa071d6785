// Turns, and the passing of time.
#include "driver_shim/host/scheduler.h"

#include <fmt/core.h>

#include <algorithm>

#include "driver_shim/host/slot_repair.h"

namespace hblsim::host {
namespace {

using namespace std::chrono_literals;
using channel::Op;
using channel::Woke;
using Space = channel::Watch::Space;
using State = Thread::State;

// Not every write or unlock passes through a hook, so waiters test again whenever the run falls
// quiet for kLull, and at least every kRetestInterval.
constexpr Time kLull = 100us;
constexpr Time kRetestInterval = 1ms;

constexpr auto kIdleWait = 10ms;

// Whether other threads and the model must first catch up with the caller's clock.
bool needs_model_time(Op op) { return op != Op::kWait && op != Op::kWake; }

}  // namespace

Scheduler::Scheduler(kernel::System& system, const Params& params, Log& log,
                     channel::Channel& channel, pid_t keeper, Cpu cpu,
                     const std::function<void()>& attend)
    : system_(system),
      params_(params),
      log_(log),
      channel_(channel),
      keeper_(keeper),
      pin_(cpu, channel),
      baton_({attend, [this] { surroundings_.wait_until_quiet(); }}),
      files_(system, channel, [this] { table_.wake_io(); }),
      table_({channel, baton_, files_, log, system}, [this] { model_.interrupt(); }),
      surroundings_(keeper, channel, table_, attend) {
  system_.on_memory_written = [this](std::uint64_t offset, std::uint64_t bytes) {
    ++progress_;
    table_.wake_watchers(Space::kDriverMemory, offset, bytes);
    table_.wake_spinners(nullptr, now());
  };
  system_.on_pinned_memory_written = [this](kernel::Process& owner) {
    ++progress_;
    table_.wake_for_dma(owner);
  };
  system_.on_registers_changed = [this] {
    table_.wake_watchers(Space::kRegisters, 0, ~std::uint64_t{0});
  };
}

Scheduler::~Scheduler() {
  system_.on_memory_written = [](std::uint64_t, std::uint64_t) {};
  system_.on_pinned_memory_written = [](kernel::Process&) {};
  system_.on_registers_changed = [] {};
}

bool Scheduler::step(Time limit) {
  if (!releasing()) released_.clear();
  if (settle_wanted_ || surroundings_.has_news()) {
    settle(settle_wanted_);
    return true;
  }
  if (WallClock::now() >= next_look_) look_around();
  Thread* const first = table_.first();
  if (first != nullptr && first->due <= now()) {
    serve(*first);
    return true;
  }
  const Time due = first != nullptr ? first->due : kNever;
  const Time next = std::min(due, model_.next_activity());
  if (retest_if_due(next) || (next - now() > kLull && give_up_connects())) return true;
  return advance(next, std::min(due, limit));
}

void Scheduler::serve(Thread& thread) {
  thread.due = kNever;
  thread.slot->clock = std::max(thread.clock(), now()).count();
  if (thread.state == State::kRequesting && !execute(thread)) return;
  while (run_turn(thread)) {
    if (needs_model_time(thread.slot->request.op) && thread.clock() > now()) {
      return table_.enqueue(thread, State::kRequesting);
    }
    if (!execute(thread)) return;
  }
}

// Gives whether the thread came back with a request.
bool Scheduler::run_turn(Thread& thread) {
  channel::Slot& slot = *thread.slot;
  const bool woken = std::exchange(thread.state, State::kRunning) != State::kRunning;
  const bool from_outside =
      woken && std::exchange(thread.wait.outside, false) && now().count() < thread.wait.deadline;
  slot.model_now = now().count();
  pin_.prepare_hand_off(slot);
  Baton::Outcome outcome{};
  do {
    outcome = baton_.pass(thread);
    if (const char* field = repair(slot)) {
      log_.warn("damaged channel",
                fmt::format("{} sent an impossible {}: the program has written over the shim's "
                            "memory, so look for a stray pointer",
                            thread.name, field));
    }
  } while (outcome == Baton::Outcome::kReturned && take_notice(thread));
  post_stores(thread);
  const bool in_vain = outcome == Baton::Outcome::kReturned && slot.request.op == Op::kWait &&
                       slot.request.wait.again;
  if (!in_vain) {
    if (from_outside)
      add_flaw(fmt::format("{} waited for input from outside the run", thread.name));
    ++moves_;
    retest_wanted_ = true;
    thread.wait = {};
    table_.wake_spinners(nullptr, thread.clock());
  }
  if (outcome == Baton::Outcome::kReturned) return true;
  thread.state = State::kOutside;
  thread.lost_turn = outcome == Baton::Outcome::kTaken;
  thread.has_lost_turn = true;
  thread.moves_when_left = moves_;
  if (thread.lost_turn) log_.print(Topic::kProcess, "{} {}", thread.name, host::describe(thread));
  settle_wanted_ = true;
  return false;
}

void Scheduler::post_stores(Thread& thread, const kernel::CallStack& stack) {
  channel::Slot& slot = *thread.slot;
  traps_ += std::exchange(slot.traps, 0);
  const std::size_t count =
      std::min<std::size_t>(std::exchange(slot.store_count, 0), slot.stores.size());
  for (const channel::Store& store : std::span(slot.stores).first(count)) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(&store.value);
    const std::span data(bytes, store.bytes == 4 ? 4U : 8U);
    system_.inspect_store(*thread.process, stack[0] != 0 ? stack : kernel::CallStack{store.code},
                          store.address, data);
    system_.store(store.address, data, std::max(Time{store.at}, now()));
  }
  progress_ += count;
}

bool Scheduler::retest_if_due(Time next) {
  if (!retest_wanted_ || (next - now() <= kLull && now() - retested_at_ < kRetestInterval))
    return false;
  retest_wanted_ = false;
  retested_at_ = now();
  const bool anyone_waits = std::ranges::any_of(table_.threads(), [](const auto& thread) {
    return thread->state == State::kOutside ||
           (thread->state == State::kParked && thread->wait.retest);
  });
  if (!anyone_waits) return false;
  if (surroundings_.reactive()) settle(true);
  retest(false);
  return true;
}

// Gives whether any waiter found what it waits for.
bool Scheduler::retest(bool by_wall_time) {
  const std::uint64_t before = moves_;
  const auto can_retest = [](const Thread& thread) {
    return thread.wait.retest && !thread.stopped && thread.clock() <= now();
  };
  for (Thread* thread : table_.parked(can_retest)) {
    if (settle_wanted_ || moves_ != before) break;
    table_.wake(*thread, Woke::kEvent, now());
    serve(*thread);
    if (by_wall_time && moves_ != before) {
      add_flaw(fmt::format("{} waited for input from outside the run", thread->name));
    }
  }
  return moves_ != before;
}

// A connect waits for a listener only while some other program can still move.
bool Scheduler::give_up_connects() {
  const std::vector<Thread*> connectors =
      table_.parked([](const Thread& thread) { return thread.wait.connect; });
  if (connectors.empty() && channel_.free_connectors == 0) return false;
  const bool others_can_move = std::ranges::any_of(table_.threads(), [](const auto& thread) {
    const bool idle =
        thread->state == State::kParked && (thread->wait.connect || thread->wait.dormant);
    return thread->state == State::kHeld || (thread->due != kNever && !idle);
  });
  if (others_can_move || surroundings_.restless()) return false;
  if (!surroundings_.census_holds()) {
    settle(false);
    return true;
  }
  if (!connectors.empty()) {
    table_.wake(*connectors.front(), Woke::kGaveUp, now());
    return true;
  }
  ++channel_.standstills;
  channel::ring(channel_.port_news);
  surroundings_.wait_until_quiet();
  expect_changes();
  return true;
}

bool Scheduler::awaits_outside() const {
  return surroundings_.restless() || std::ranges::any_of(table_.threads(), [&](const auto& thread) {
           const bool waits_for_io = thread->state == State::kParked && thread->wait.on_io;
           return (waits_for_io && thread->wait.outside) ||
                  (surroundings_.listening() && (waits_for_io || thread->state == State::kOutside));
         });
}

void Scheduler::run_model(Time limit) {
  const bool looks_at_memory = std::ranges::any_of(table_.threads(), [](const auto& thread) {
    return thread->state == State::kOutside ||
           (thread->state == State::kParked &&
            (thread->wait.on_dma || !thread->own_memory.empty()));
  });
  if (!looks_at_memory && !surroundings_.restless())
    system_.begin_dma_batch(model_.end_of_run(limit));
  model_.run(limit);
  system_.end_dma_batch();
}

// While something outside is awaited, simulated time runs no faster than wall time; if it did,
// every timeout would expire at once. Gives whether `next` may be reached now.
bool Scheduler::keep_pace(Time next) {
  const auto update = [&] {
    const auto wall = WallClock::exactly_now();
    const Time passed = std::min<WallClock::duration>(wall - std::exchange(paced_at_, wall), 1s);
    pace_limit_ = std::clamp<Time>(pace_limit_ + passed, now() - 2ms, now() + 2 * kIdleWait);
  };
  update();
  if (next <= pace_limit_ + 1ms) return true;
  surroundings_.await_news(
      std::chrono::ceil<std::chrono::microseconds>(std::min<Time>(next - pace_limit_, kIdleWait)));
  update();
  ++moves_;
  if (pace_limit_ > now()) run_model(std::min(pace_limit_, next));
  if (!surroundings_.has_news() && now() < next) retest(true);
  return false;
}

bool Scheduler::advance(Time next, Time limit) {
  if (!has_threads() && !releasing()) {
    if (next != kNever && next - now() <= kLull) {
      run_model(std::min(limit, next + kLull));
    } else {
      surroundings_.await_news(5 * kIdleWait);
    }
    return surroundings_.restless() || surroundings_.listening();
  }
  const bool outside = awaits_outside();
  if (next == kNever && (outside || limit == kNever)) {
    surroundings_.await_news(kIdleWait);
    if (surroundings_.has_news()) return true;
    table_.wake_spinners(nullptr, now());
    if (table_.first() != nullptr)
      add_flaw("memory that a thread spun on was changed from outside the run");
    return retest(true) || outside || table_.first() != nullptr;
  }
  if (surroundings_.sleeps_on_timer() && !releasing()) {
    add_flaw("simulated time passed while a program that takes no turns slept on a real clock");
  }
  if (outside && paced_ && !releasing() && !keep_pace(std::min(next, limit))) return true;
  ++moves_;
  run_model(limit);
  return true;
}

bool Scheduler::stopped_in_debugger() const {
  return std::ranges::any_of(list_tasks({keeper_}), [](const Task& task) {
    return task.state == Task::State::kInDebugger;
  });
}

std::vector<std::string> Scheduler::describe() const {
  std::vector<std::string> lines;
  for (const auto& thread : table_.threads()) {
    lines.push_back(fmt::format("{} {}", thread->name, host::describe(*thread)));
  }
  for (std::string& line : surroundings_.describe()) lines.push_back(std::move(line));
  return lines;
}

void Scheduler::add_flaw(const std::string& reason) {
  if (std::ranges::find(flaws_, reason) != flaws_.end()) return;
  flaws_.push_back(reason);
  log_.print(Topic::kProcess, "the run may not be reproducible: {}", reason);
}

Result Scheduler::result() const {
  return {
      .reproducible = flaws_.empty(), .reasons = flaws_, .turns = baton_.turns(), .traps = traps_};
}

}  // namespace hblsim::host
