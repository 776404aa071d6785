// This process's link to the simulator.
#pragma once

#include <cstdint>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

struct Session {
  channel::Channel* channel = nullptr;
  int simulator_pid = 0;
  int channel_fd = 0;
  std::uint32_t rank = 0;

  // From here on, the process's threads are in lockstep and read simulated time.
  std::atomic<bool> joined = false;
  bool joined_at_load = false;
  bool under_valgrind = false;
  std::uint32_t image = 0;
  std::array<std::int64_t, channel::kClockIds> epoch_s{};
};
extern constinit Session session;

// The channel, mapped on first use; null outside a run.
channel::Channel* attach();
inline const channel::Settings& settings() { return session.channel->settings; }

void join();

// Opens one of the simulator's descriptors anew. Gives a descriptor, or a negated errno.
int open_simulator_fd(int fd, int flags);

bool being_debugged();

[[noreturn, gnu::format(printf, 1, 2)]] void die(const char* format, ...);

}  // namespace hblsim::preload
