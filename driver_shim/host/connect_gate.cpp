#include "driver_shim/host/connect_gate.h"

#include <algorithm>

namespace hblsim::host {

std::vector<Thread*> ConnectGate::connectors() const {
  return run_.table.parked([](const Thread& thread) { return thread.wait.connect; });
}

bool ConnectGate::deadlocked() const {
  if (connectors().empty() && run_.channel.free_connectors == 0) return false;
  const auto can_move = [](const auto& thread) {
    const bool idle =
        thread->state == Thread::State::kParked && (thread->wait.connect || thread->wait.dormant);
    return thread->state == Thread::State::kHeld || (thread->due != kNever && !idle);
  };
  return std::ranges::none_of(run_.table.threads(), can_move) && !run_.monitor.active();
}

void ConnectGate::open() {
  if (!run_.monitor.scan_is_current()) return membership_.resync(Cause::kWallTime);
  if (const std::vector<Thread*> waiting = connectors(); !waiting.empty()) {
    return run_.table.wake(*waiting.front(), channel::WakeReason::kGaveUp, now());
  }
  ++run_.channel.deadlocks;
  channel::post(run_.channel.new_listeners);
  run_.monitor.wait_until_idle();
  membership_.expect_changes();
}

}  // namespace hblsim::host
