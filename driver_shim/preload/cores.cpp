// Threads in lockstep share the simulator's core, but each sees the cores that it would have had.
#include <sched.h>

#include <algorithm>
#include <cstring>

#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/lockstep.h"
#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {
namespace {

// Null unless the simulator has pinned that thread.
channel::Slot* pinned_slot(int tid) {
  if (!session.channel->pinned) return nullptr;
  if (tid == 0) return self.slot;
  for (channel::Slot& slot : session.channel->slots) {
    if (slot.tid == tid && slot.state > channel::SlotState::kClaimed) return &slot;
  }
  return nullptr;
}

long get_cores(const SystemCall& call, const channel::Slot& slot) {
  const long bytes = call.run();
  if (bytes > 0)
    std::memcpy(call.arg<void*>(2), &slot.cores, std::min<long>(bytes, sizeof slot.cores));
  return bytes;
}

// Linux decides what the request comes to; the thread then goes back to where it was.
long set_cores(const SystemCall& call, channel::Slot& slot) {
  cpu_set_t real{};
  sys(SYS_sched_getaffinity, slot.tid, sizeof real, &real);
  const long result = call.run();
  if (result != 0) return result;
  sys(SYS_sched_getaffinity, slot.tid, sizeof slot.cores, &slot.cores);
  return sys(SYS_sched_setaffinity, slot.tid, sizeof real, &real);
}

// The first that it may use, which is the same in every run.
int current_core(const channel::Slot& slot) {
  int core = 0;
  while (core < CPU_SETSIZE - 1 && !CPU_ISSET(core, &slot.cores)) ++core;
  return core;
}

}  // namespace

Served serve_core_call(SystemCall& call) {
  if (call.number != SYS_sched_getaffinity && call.number != SYS_sched_setaffinity &&
      call.number != SYS_getcpu) {
    return {};
  }
  channel::Slot* const slot = pinned_slot(call.number == SYS_getcpu ? 0 : call.arg<int>(0));
  if (slot == nullptr) return {};
  if (call.number == SYS_sched_getaffinity) return get_cores(call, *slot);
  if (call.number == SYS_sched_setaffinity) return set_cores(call, *slot);
  const long result = call.run();
  if (result == 0 && call.args[0] != 0) *call.arg<int*>(0) = current_core(*slot);
  return result;
}

// libc reads this from memory that Linux keeps up to date.
HOOK(int, sched_getcpu, ()) {
  const channel::Slot* const slot = session.joined ? pinned_slot(0) : nullptr;
  return slot != nullptr ? current_core(*slot) : REAL(sched_getcpu)();
}

}  // namespace hblsim::preload
