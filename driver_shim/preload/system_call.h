// A system call that a program has made, and the parts of the shim that may serve it.
#pragma once

#include <ucontext.h>

#include <array>
#include <cerrno>
#include <optional>
#include <type_traits>

#include "driver_shim/channel/futex.h"

namespace hblsim::preload {

using channel::sys;

struct SystemCall {
  template <class T>
  T arg(std::size_t index) const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(args[index]);
    } else {
      return static_cast<T>(args[index]);
    }
  }
  void set(std::size_t index, const void* pointer) {
    args[index] = reinterpret_cast<long>(pointer);
  }
  // Lets Linux serve it. A failure is a negated errno, here and in every result below.
  long run() const;

  long number;
  std::array<long, 6> args;
  ucontext_t& context;  // of the caller
};

// Empty if the call is not this part's, or needs nothing but Linux.
using Served = std::optional<long>;

// These run in a signal handler, perhaps inside malloc: they allocate nothing and use no stream.
// If they touch a bad address outside a TimeSlice, the call fails with EFAULT.
Served serve_clock_call(SystemCall& call);
Served serve_core_call(SystemCall& call);
Served serve_datagram_call(SystemCall& call);
Served serve_device_call(SystemCall& call);
Served serve_futex_call(SystemCall& call);
Served serve_io_call(SystemCall& call);
Served serve_ipc_call(SystemCall& call);
Served serve_file_read_call(SystemCall& call);
Served serve_memory_call(SystemCall& call);
Served serve_netlink_call(SystemCall& call);
Served serve_path_call(SystemCall& call);
Served serve_process_call(SystemCall& call);
Served serve_readiness_call(SystemCall& call);
Served serve_signal_call(SystemCall& call);
Served serve_socket_call(SystemCall& call);
Served serve_thread_call(SystemCall& call);
Served serve_timer_call(SystemCall& call);

}  // namespace hblsim::preload
