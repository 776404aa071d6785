#pragma once

#include "driver_shim/channel/messages.h"

namespace hblsim::preload {

// While it lives, a thread in lockstep may start another program: that must inherit neither the
// rdtsc trap nor the simulator's core.
class ProgramStart {
 public:
  explicit ProgramStart(channel::Leaving why);
  ~ProgramStart();
  ProgramStart(const ProgramStart&) = delete;
  ProgramStart& operator=(const ProgramStart&) = delete;
};

}  // namespace hblsim::preload
