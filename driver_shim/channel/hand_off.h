// Passing the ownership of a slot, the same from either side.
#pragma once

#include "driver_shim/channel/channel.h"

namespace hblsim::channel {

inline void hand_off(Slot& slot, std::uint32_t to) {
  slot.owner = to;
  if (slot.yielding[to] == 0) futex_wake(slot.owner);
}

// On a core that the two sides have to themselves, a yield is half the cost of a futex. The caller
// must still wait on the futex if it is not yet the owner.
inline void yield_until_owner(Slot& slot, std::uint32_t mine) {
  constexpr int kMostYields = 3;
  if (slot.may_yield != 0) {
    slot.yielding[mine] = 1;
    for (int i = 0; i < kMostYields && slot.owner != mine; ++i) sys(SYS_sched_yield);
  }
  slot.yielding[mine] = 0;
}

}  // namespace hblsim::channel
