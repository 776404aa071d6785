#include "driver_shim/host/membership.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "driver_shim/host/process_reaper.h"

namespace hblsim::host {

using namespace std::chrono_literals;
using channel::SlotState;
using State = Thread::State;

void Membership::resync(Cause cause) {
  const bool only_reactions =
      !std::exchange(changes_expected_, false) && cause == Cause::kSimulation;
  reactions_expected_ = false;
  bool expected = cause == Cause::kSimulation;
  if (run_.table.threads().empty()) {
    if (!expected) run_.monitor.look();
    if (!expected && run_.table.newcomers(run_.reaper).empty() && !run_.files.any_closed()) return;
    expected = true;
  }
  const bool idle =
      (only_reactions && run_.monitor.undisturbed()) || run_.monitor.wait_until_idle();
  bool changed = admit(expected);
  if (run_.table.remove_dead(run_.monitor.tasks(), idle)) {
    if (!expected)
      run_.reproducibility.lose("a program or thread ended at a moment set by wall time");
    changed = true;
  }
  if (run_.table.update_stops(run_.monitor.tasks(), std::exchange(signal_expected_, false)) &&
      !expected) {
    run_.reproducibility.lose("a stopped program was continued from outside lockstep");
  }
  if (!idle && !run_.table.threads().empty())
    run_.reproducibility.lose("a program outside lockstep kept computing");
  if (run_.files.any_closed()) {
    releases_.start(nullptr);
    changed = true;
  }
  if (changed) run_.retest_wanted = true;
  if (changed || expected) run_.table.wake_io();
}

// Gives whether any thread has come, come back or been signalled.
bool Membership::admit(bool expected) {
  bool changed = false;
  const auto make_ready = [&](Thread& thread) {
    thread.slot->state = SlotState::kInShim;
    thread.preempted = thread.process->in_exec = false;
    pin_.add(thread.tid);
    run_.table.enqueue(thread, State::kReady);
    changed = true;
  };
  for (const auto& thread : run_.table.threads()) {
    if (thread->state == State::kParked && thread->slot->signalled) {
      if (!expected)
        run_.reproducibility.lose(
            fmt::format("{} got a signal from outside lockstep", thread->name));
      run_.table.wake(*thread, channel::WakeReason::kSignal, now());
      changed = true;
    }
    if (thread->state != State::kOutside || thread->slot->state != SlotState::kArriving) continue;
    if (run_.moves != thread->moves_when_left && (thread->preempted || !expected)) {
      run_.reproducibility.lose(
          thread->name + (thread->preempted ? " blocked in a call that the shim does not simulate"
                                            : " waited for a program outside lockstep"));
    }
    make_ready(*thread);
  }

  const std::vector<channel::Slot*> newcomers = run_.table.newcomers(run_.reaper);
  const bool saw_real_clocks = std::ranges::any_of(newcomers, [&](const channel::Slot* slot) {
    return slot->saw_real_clocks && std::ranges::count(run_.table.pids(), slot->pid) == 0;
  });
  if (!newcomers.empty() && (saw_real_clocks || !expected || run_.table.threads().empty()))
    set_epochs();
  if (!newcomers.empty() && !std::exchange(ever_joined_, true) && !can_fix_addresses()) {
    run_.reproducibility.lose("the system does not let address randomisation be turned off");
  }
  for (channel::Slot* slot : newcomers) {
    Thread& thread = run_.table.add(*slot);
    if (!expected)
      run_.reproducibility.lose(
          fmt::format("{} joined late, at a moment set by wall time", thread.name));
    ++run_.progress;
    make_ready(thread);
  }
  return changed;
}

// Whole seconds, so that every run reads the same fractions; and never behind the real clocks.
void Membership::set_epochs() {
  const auto elapsed_ns = static_cast<std::int64_t>(run_.clock.at(now()) / 1000);
  for (clockid_t clock = 0; clock < channel::kClockIds; ++clock) {
    const std::int64_t start_ns = read_clock(clock).count() - elapsed_ns;
    run_.channel.epoch_s[clock] =
        std::max(run_.channel.epoch_s[clock], start_ns / 1'000'000'000 + 1);
  }
}

void Membership::poll_now() {
  const auto start = WallClock::exactly_now();
  if (!run_.table.threads().empty() || run_.channel.free_connectors > 0 ||
      run_.files.any_closed()) {
    const std::uint32_t notifications = run_.channel.notifications;
    const bool notified = run_.monitor.notified();
    run_.monitor.look();
    const bool any_stopped = std::ranges::any_of(run_.table.threads(), &Thread::stopped);
    if (notified || any_stopped || notifications != run_.channel.notifications ||
        run_.table.any_dead(run_.monitor.tasks()) || run_.files.any_closed()) {
      resync(Cause::kWallTime);
    }
  }
  const auto end = WallClock::exactly_now();
  next_poll_ = end + std::clamp<WallClock::duration>(100 * (end - start), 20ms, 500ms);
}

}  // namespace hblsim::host
