// Waiting for other threads, by the address of a lock or futex.
#pragma once

#include <cstdint>
#include <ctime>

#include "driver_shim/preload/blocking.h"

namespace hblsim::preload {

channel::Key key_of(const volatile void* address, bool shared);
channel::Key key_of(const pthread_mutex_t* mutex);

// Counts waiters inside the process, so that unlocking what nobody waits for needs no request.
void count_waiter(channel::Key key, int change);
void forget_waiters();

// Wakes up to `most` threads, which run before this one goes on. Returns how many.
int wake(channel::Key key, int most = INT_MAX);

// Parks until `attempt` gives true, trying again whenever `key` is woken. Returns as block() does.
template <class Attempt>
int block_on(channel::Key key, const char* what, Picoseconds deadline, OnSignal on_signal,
             Attempt attempt) {
  channel::Wait wait = waiting_in(what, deadline);
  wait.key = key;
  wait.retest = true;
  // A thread that is cancelled here leaves the count high, which costs only speed.
  count_waiter(key, 1);
  const int error = block(wait, on_signal, attempt);
  count_waiter(key, -1);
  return error;
}

// The futex system call, for a thread in lockstep. Returns the kernel's kind of result.
long futex(std::uint32_t* word, int operation, std::uint32_t value, const timespec* limit,
           std::uint32_t* second_word, std::uint32_t third_value);

}  // namespace hblsim::preload
