// This process's link to the simulator.
#pragma once

#include <cstdint>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

using channel::sys;

struct Session {
  channel::Channel* channel = nullptr;  // null outside a run, where no system call is caught
  int simulator_pid = 0;
  int channel_fd = 0;
  std::uint32_t rank = 0;
  channel::Text<32> program{};

  // From here on, the process's threads are in lockstep and read simulated time.
  std::atomic<bool> joined = false;
  bool joined_at_load = false;
  bool under_valgrind = false;
  bool libc_patched = false;
  const char* escape = nullptr;  // to report on joining
  bool escaped = false;          // what the shim does not follow may use its memory
  std::uint32_t image = 0;
  std::array<std::int64_t, channel::kClockIds> epoch_s{};
};
extern constinit Session session;

inline const channel::Settings& settings() { return session.channel->settings; }

void join();
// In the child of a fork.
void start_child_process(const channel::Slot* parent);

// Something has escaped lockstep, so the run is not reproducible. `what` follows the thread's name
// in the report. For a process that has not joined, that waits until it does.
void report_escape(const char* what);
// For when something that the shim does not follow may use the process's code or memory.
void stop_fast_paths();

// Opens one of the simulator's descriptors anew. Gives a descriptor, or a negated errno.
int open_simulator_fd(int fd, int flags);

// A number from the first lines of this thread's status in /proc, such as "TracerPid:"; or 0.
long status_field(const char* name);
inline bool being_debugged() { return status_field("TracerPid:") != 0; }

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

}  // namespace hblsim::preload
