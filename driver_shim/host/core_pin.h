#pragma once

#include "driver_shim/channel/channel.h"
#include "driver_shim/host/host.h"
#include "driver_shim/host/posix.h"
#include "driver_shim/host/tsc_mode.h"
#include "driver_shim/host/yield_policy.h"

namespace hblsim::host {

// Keeps the simulator and the threads in lockstep on one core, where hand-offs are quickest.
// The core is chosen when the first thread comes.
class CorePin {
 public:
  CorePin(Cpu wanted, channel::Channel& channel) : wanted_(wanted), channel_(channel) {}
  ~CorePin();
  CorePin(const CorePin&) = delete;
  CorePin& operator=(const CorePin&) = delete;

  void add(pid_t tid);
  void prepare_hand_off(channel::Slot& slot);

 private:
  void choose();
  bool claim(unsigned core);

  Cpu wanted_;
  channel::Channel& channel_;
  bool chosen_ = false;
  cpu_set_t allowed_{};
  cpu_set_t core_{};
  Fd claim_;
  TscMode tsc_mode_;
  YieldPolicy yields_;
};

}  // namespace hblsim::host
