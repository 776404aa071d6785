// Passing a slot's turn, the same from either side.
#pragma once

#include "driver_shim/channel/channel.h"

namespace hblsim::channel {

inline void give_turn(Slot& slot, std::uint32_t to) {
  slot.turn = to;
  if (slot.yielding[to] == 0) futex_wake(slot.turn);
}

// On a core that the two sides have to themselves, a yield is half the cost of a futex. The caller
// must still wait on the futex if the turn has not come.
inline void yield_for_turn(Slot& slot, std::uint32_t mine) {
  constexpr int kMostYields = 3;
  if (slot.may_yield != 0) {
    slot.yielding[mine] = 1;
    for (int i = 0; i < kMostYields && slot.turn != mine; ++i) sys(SYS_sched_yield);
  }
  slot.yielding[mine] = 0;
}

}  // namespace hblsim::channel
