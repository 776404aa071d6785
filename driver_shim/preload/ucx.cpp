// UCX draws its ids from the thread's ID, the date and the machine's boot ID, and lets them settle
// which of two simultaneous connections wins. So a thread in lockstep gets ids that repeat.
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/lockstep.h"

namespace hblsim::preload {

HOOK(std::uint64_t, ucs_generate_uuid, (std::uint64_t id)) {
  if (!in_lockstep()) {
    sys(SYS_getrandom, &id, sizeof id, 0);
    return id;
  }
  // An odd factor keeps the ids of a run distinct.
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  static constinit thread_local std::uint32_t drawn = 0;
  const TimeSlice slice;
  return (std::uint64_t{++drawn} << 32 | self.slot->ordinal) * kOdd;
}

}  // namespace hblsim::preload
