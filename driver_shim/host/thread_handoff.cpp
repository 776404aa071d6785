#include "driver_shim/host/thread_handoff.h"

#include <unistd.h>

#include <csignal>

#include "driver_shim/channel/hand_off.h"
#include "driver_shim/host/tasks.h"

namespace hblsim::host {
namespace {

using channel::SlotState;

// Longer than the kernel's tick, so that the usual wait programs no timer hardware.
constexpr std::int64_t kWatchdogUs = 10'000;
constexpr std::int64_t kShortWatchdogUs = 500;

void give(channel::Slot& slot) { channel::hand_off(slot, channel::kThreadSide); }

}  // namespace

ThreadHandoff::Outcome ThreadHandoff::await(Thread& thread, bool may_preempt) {
  channel::Slot& slot = *thread.slot;
  const auto returned = [&] {
    return slot.owner.load(std::memory_order_acquire) == channel::kSimulatorSide;
  };
  for (std::int64_t limit_us = thread.ever_preempted ? kShortWatchdogUs : kWatchdogUs; !returned();
       limit_us = std::min(2 * limit_us, kWatchdogUs)) {
    channel::futex_wait(slot.owner, channel::kThreadSide, limit_us);
    if (returned()) break;
    callbacks_.while_waiting();
    const Task task = Task::look_up(thread.pid, thread.tid);
    if (task.state == Task::State::kGone) return Outcome::kGone;
    if (!may_preempt || task.state != Task::State::kAsleep || slot.state != SlotState::kInProgram) {
      continue;
    }
    if (Sleep::of(task).kind == Sleep::Kind::kOutput) continue;
    callbacks_.let_others_finish();
    SlotState held = SlotState::kInProgram;
    if (Task::look_up(thread.pid, thread.tid) == task &&
        slot.state.compare_exchange_strong(held, SlotState::kOutside)) {
      return Outcome::kPreempted;
    }
  }
  return Outcome::kReturned;
}

ThreadHandoff::Outcome ThreadHandoff::run(Thread& thread) {
  ++count_;
  give(*thread.slot);
  channel::yield_until_owner(*thread.slot, channel::kSimulatorSide);
  return await(thread, true);
}

void ThreadHandoff::dismiss(Thread& thread) {
  thread.slot->state = SlotState::kOutside;
  give(*thread.slot);
}

std::optional<std::int64_t> ThreadHandoff::remote_call(Thread& thread,
                                                       channel::RemoteCall remote_call) {
  channel::Slot& slot = *thread.slot;
  slot.remote_call = remote_call;
  give(slot);
  if (thread.state == Thread::State::kOutside) {
    siginfo_t info{};
    info.si_signo = SIGSEGV;
    info.si_code = SI_QUEUE;
    info.si_pid = getpid();
    channel::sys(SYS_rt_tgsigqueueinfo, thread.pid, thread.tid, SIGSEGV, &info);
  }
  const bool done = await(thread, false) == Outcome::kReturned;
  slot.remote_call.kind = channel::RemoteCall::Kind::kNone;
  return done ? std::optional(slot.remote_call.result) : std::nullopt;
}

}  // namespace hblsim::host
