#include "driver_shim/host/baton.h"

#include <unistd.h>

#include <csignal>

#include "driver_shim/channel/hand_off.h"
#include "driver_shim/host/census.h"

namespace hblsim::host {
namespace {

using channel::Presence;

// Longer than the kernel's tick, so that the usual wait programs no timer hardware.
constexpr std::int64_t kWatchdogUs = 10'000;
constexpr std::int64_t kWaryWatchdogUs = 500;

void give(channel::Slot& slot) { channel::give_turn(slot, channel::kThreadsTurn); }

}  // namespace

Baton::Outcome Baton::await(Thread& thread, bool may_take) {
  channel::Slot& slot = *thread.slot;
  const auto returned = [&] {
    return slot.turn.load(std::memory_order_acquire) == channel::kSimulatorsTurn;
  };
  for (std::int64_t limit_us = thread.has_lost_turn ? kWaryWatchdogUs : kWatchdogUs; !returned();
       limit_us = std::min(2 * limit_us, kWatchdogUs)) {
    channel::futex_wait(slot.turn, channel::kThreadsTurn, limit_us);
    if (returned()) break;
    callbacks_.attend();
    const Task task = Task::look_up(thread.pid, thread.tid);
    if (task.state == Task::State::kGone) return Outcome::kGone;
    if (!may_take || task.state != Task::State::kAsleep || slot.presence != Presence::kInProgram) {
      continue;
    }
    if (Sleep::of(task).kind == Sleep::Kind::kOutput) continue;
    callbacks_.let_others_finish();
    Presence held = Presence::kInProgram;
    if (Task::look_up(thread.pid, thread.tid) == task &&
        slot.presence.compare_exchange_strong(held, Presence::kOutside)) {
      return Outcome::kTaken;
    }
  }
  return Outcome::kReturned;
}

Baton::Outcome Baton::pass(Thread& thread) {
  ++turns_;
  give(*thread.slot);
  channel::yield_for_turn(*thread.slot, channel::kSimulatorsTurn);
  return await(thread, true);
}

void Baton::dismiss(Thread& thread) {
  thread.slot->presence = Presence::kOutside;
  give(*thread.slot);
}

std::optional<std::int64_t> Baton::errand(Thread& thread, channel::Errand errand) {
  channel::Slot& slot = *thread.slot;
  slot.errand = errand;
  give(slot);
  if (thread.state == Thread::State::kOutside) {
    siginfo_t info{};
    info.si_signo = SIGSEGV;
    info.si_code = SI_QUEUE;
    info.si_pid = getpid();
    channel::sys(SYS_rt_tgsigqueueinfo, thread.pid, thread.tid, SIGSEGV, &info);
  }
  const bool done = await(thread, false) == Outcome::kReturned;
  slot.errand.kind = channel::Errand::Kind::kNone;
  return done ? std::optional(slot.errand.result) : std::nullopt;
}

}  // namespace hblsim::host
