#include "driver_shim/host/core_pin.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>

namespace hblsim::host {

CorePin::~CorePin() {
  if (channel_.pinned) sched_setaffinity(0, sizeof allowed_, &allowed_);
}

void CorePin::add(pid_t tid) {
  if (!std::exchange(chosen_, true)) choose();
  if (channel_.pinned) sched_setaffinity(tid, sizeof core_, &core_);
}

void CorePin::prepare_hand_off(channel::Slot& slot) {
  slot.may_yield = channel_.pinned && yields_.allows(slot.tid, WallClock::now()) ? 1 : 0;
  if (channel_.pinned && channel_.settings.trap_rdtsc && !wanted_.model_may_start_programs) {
    tsc_mode_.match();
  }
}

// A lock on the core's sysfs folder is seen by every user's runs, and leaves nothing behind.
bool CorePin::claim(unsigned core) {
  const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", core);
  claim_ = Fd(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  return flock(claim_.get(), LOCK_EX | LOCK_NB) == 0;
}

void CorePin::choose() {
  if (wanted_.mode == Cpu::Mode::kNone || sched_getaffinity(0, sizeof allowed_, &allowed_) != 0)
    return;
  if (wanted_.mode == Cpu::Mode::kFixed) {
    claim(wanted_.number);
    CPU_SET(wanted_.number, &core_);
  } else {
    const auto here = static_cast<unsigned>(std::max(sched_getcpu(), 0));
    for (unsigned i = 0; i < CPU_SETSIZE && CPU_COUNT(&core_) == 0; ++i) {
      const unsigned core = (here + i) % CPU_SETSIZE;
      if (CPU_ISSET(core, &allowed_) && claim(core)) CPU_SET(core, &core_);
    }
  }
  channel_.pinned = sched_setaffinity(0, sizeof core_, &core_) == 0;
}

}  // namespace hblsim::host
