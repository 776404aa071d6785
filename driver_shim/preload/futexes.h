// Waiting for other threads, by the address of a futex or a spin lock.
#pragma once

#include <climits>

#include "driver_shim/channel/messages.h"

namespace hblsim::preload {

channel::Key key_of(const volatile void* address, bool shared);

// Counts waiters, so that releasing what nobody waits for needs no request.
void count_waiter(channel::Key key, int change);
void forget_waiters();

// Wakes up to `most` threads, which run before this one goes on. Returns how many.
int wake(channel::Key key, int most = INT_MAX);

}  // namespace hblsim::preload
