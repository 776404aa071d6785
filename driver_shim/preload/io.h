// One operation on a descriptor, waiting in simulated time where the kernel would block.
#pragma once

#include "driver_shim/preload/blocking.h"
#include "driver_shim/preload/descriptors.h"

namespace hblsim::preload {

struct Operation {
  const char* what;
  int timeout_option;  // SO_RCVTIMEO or SO_SNDTIMEO
  bool dont_wait = false;
};

Moment socket_deadline(int fd, int timeout_option);

// `attempt` never blocks.
template <class Attempt>
long perform(const Descriptor& descriptor, const Operation& operation, Attempt attempt) {
  const std::uint64_t handled = signals_handled();
  catch_up();
  long result = attempt();
  if (result != -EAGAIN) {
    note_progress();
    return result;
  }
  if (operation.dont_wait || is_nonblocking(descriptor.fd)) {
    note_empty_poll();
    return result;
  }
  channel::Wait wait = waiting_for_io(operation.what);
  if (descriptor.is_socket())
    wait.deadline = socket_deadline(descriptor.fd, operation.timeout_option);
  wait.outside = descriptor.leads_outside();
  const OnSignal on_signal =
      wait.deadline == channel::kNoDeadline ? OnSignal::kMayRestart : OnSignal::kFail;
  const int error = block(
      wait, on_signal, [&] { return (result = attempt()) != -EAGAIN; }, handled);
  if (error == 0 && wait.outside && descriptor.has_outside_peer()) report_outside_input();
  return error == EINTR ? -EINTR : result;
}

}  // namespace hblsim::preload
