// Tells a thread that is only polling from one that is working, and parks the first kind.
#pragma once

#include <cstdint>

#include "driver_shim/channel/messages.h"

namespace hblsim::preload {

// The thread has loaded `value` from a word that a card writes. If that shows it to be idle, it is
// parked, and the result is true: the word must then be loaded again and given to note_load().
bool park_if_idle(const channel::Watch& word, std::uint64_t value);
void note_load(const channel::Watch& word, std::uint64_t value);

// A store to a register or an index.
void note_store();

// A call that found nothing and did not block, such as a poll with no timeout.
void note_empty_poll();
// A call that costs no time, such as taking a lock. A loop of nothing else must still let time
// pass.
void note_free_call();
// Charges for a clock read, and gives the thread's time.
channel::Moment read_clock();
// The same, but free unless it is in a loop: libc and sanitizers read clocks for themselves this
// way.
channel::Moment read_clock_by_system_call();

// The thread has done something, or waited in earnest.
void note_progress();

}  // namespace hblsim::preload
