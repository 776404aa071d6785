// What happens out of turn: threads arriving, signals, deaths, and files closed by them.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "driver_shim/host/keeper.h"
#include "driver_shim/host/scheduler.h"

namespace hblsim::host {

using namespace std::chrono_literals;
using channel::Presence;
using State = Thread::State;

// `expected`: a thread's turn or a simulated timer has caused whatever there is to find.
void Scheduler::settle(bool expected) {
  settle_wanted_ = false;
  if (!has_threads()) {
    if (!expected) surroundings_.look();
    if (!expected && table_.newcomers(keeper_).empty() && !files_.any_closed()) return;
    expected = true;
  }
  const bool quiet = surroundings_.wait_until_quiet();
  bool changed = admit(expected);
  if (table_.remove_dead(surroundings_.tasks(), quiet)) {
    if (!expected) add_flaw("a program or thread ended out of turn");
    changed = true;
  }
  if (table_.update_stops(surroundings_.tasks(), std::exchange(signal_sent_, false)) && !expected) {
    add_flaw("a stopped program was continued from outside lockstep");
  }
  if (!quiet && has_threads()) add_flaw("a program that takes no turns kept computing");
  if (files_.any_closed()) {
    release_closed(nullptr);
    changed = true;
  }
  if (changed) retest_wanted_ = true;
  if (changed || expected) table_.wake_io();
}

// Gives whether any thread has come, come back or been signalled.
bool Scheduler::admit(bool expected) {
  bool changed = false;
  const auto give_turns = [&](Thread& thread) {
    thread.slot->presence = Presence::kInShim;
    thread.lost_turn = thread.process->in_exec = false;
    pin_.add(thread.tid);
    table_.enqueue(thread, State::kReady);
    changed = true;
  };
  for (const auto& thread : table_.threads()) {
    if (thread->state == State::kParked && thread->slot->signalled) {
      if (!expected) add_flaw(fmt::format("{} got a signal from outside lockstep", thread->name));
      table_.wake(*thread, channel::Woke::kSignal, now());
      changed = true;
    }
    if (thread->state != State::kOutside || thread->slot->presence != Presence::kArriving) continue;
    if (moves_ != thread->moves_when_left && (thread->lost_turn || !expected)) {
      add_flaw(thread->name + (thread->lost_turn ? " blocked in a call that the shim does not wrap"
                                                 : " waited for a program that takes no turns"));
    }
    give_turns(*thread);
  }

  const std::vector<channel::Slot*> newcomers = table_.newcomers(keeper_);
  const bool saw_real_clocks = std::ranges::any_of(newcomers, [&](const channel::Slot* slot) {
    return slot->saw_real_clocks && std::ranges::count(table_.pids(), slot->pid) == 0;
  });
  if (!newcomers.empty() && (saw_real_clocks || !expected || !has_threads())) set_epochs();
  if (!newcomers.empty() && !std::exchange(ever_joined_, true) && !can_fix_addresses()) {
    add_flaw("the system does not let address randomisation be turned off");
  }
  for (channel::Slot* slot : newcomers) {
    Thread& thread = table_.add(*slot);
    if (!expected)
      add_flaw(fmt::format("{} joined late, at a moment set by wall time", thread.name));
    ++progress_;
    give_turns(thread);
  }
  return changed;
}

// Whole seconds, so that every run reads the same fractions; and never behind the real clocks.
void Scheduler::set_epochs() {
  const std::int64_t elapsed_ns = now().count() / 1000;
  for (clockid_t clock = 0; clock < channel::kClockIds; ++clock) {
    const std::int64_t start_ns = read_clock(clock).count() - elapsed_ns;
    channel_.epoch_s[clock] = std::max(channel_.epoch_s[clock], start_ns / 1'000'000'000 + 1);
  }
}

// Nobody rings the bell for a process that is killed.
void Scheduler::look_around() {
  const auto start = WallClock::exactly_now();
  if (has_threads() || channel_.free_connectors > 0 || files_.any_closed()) {
    const std::uint32_t attention = channel_.attention;
    const bool rang = surroundings_.has_news();
    surroundings_.look();
    const bool any_stopped = std::ranges::any_of(table_.threads(), &Thread::stopped);
    if (rang || any_stopped || attention != channel_.attention ||
        table_.any_dead(surroundings_.tasks()) || files_.any_closed()) {
      settle(false);
    }
  }
  const auto end = WallClock::exactly_now();
  next_look_ = end + std::clamp<WallClock::duration>(100 * (end - start), 20ms, 500ms);
}

// With no `closer`, the files' process has gone.
void Scheduler::release_closed(Thread* closer) {
  std::weak_ptr<Thread> waiter;
  for (const auto& thread : table_.threads()) {
    if (thread.get() == closer) waiter = thread;
  }
  for (const std::shared_ptr<kernel::File>& file : files_.take_closed()) {
    ++releases_;
    if (closer != nullptr) ++closer->releases_awaited;
    released_.push_back(file);
    file->release([alive = std::weak_ptr(self_), waiter] {
      const auto scheduler = alive.lock();
      if (scheduler) (*scheduler)->finish_release(waiter.lock().get());
    });
  }
}

// Those of a process that had gone, or of a thread that was killed in close().
bool Scheduler::releasing_orphans() const {
  unsigned awaited = 0;
  for (const auto& thread : table_.threads()) awaited += thread->releases_awaited;
  return releases_ > awaited;
}

void Scheduler::finish_release(Thread* closer) {
  --releases_;
  ++progress_;
  model_.interrupt();
  if (closer != nullptr && --closer->releases_awaited == 0 && closer->state == State::kHeld) {
    table_.enqueue(*closer, State::kReady);
  }
  if (releasing_orphans()) return;
  for (const auto& thread : table_.threads()) {
    if (thread->state == State::kHeld && thread->releases_awaited == 0) {
      table_.enqueue(*thread, State::kRequesting);
    }
  }
}

}  // namespace hblsim::host
