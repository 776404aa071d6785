#pragma once

#include <string>

#include "driver_shim/channel/channel.h"
#include "driver_shim/host/host.h"
#include "driver_shim/host/posix.h"

namespace hblsim::host {

// Owns a run's channel.
class SharedChannel {
 public:
  SharedChannel(const kernel::System& system, const Params& params);
  ~SharedChannel();
  SharedChannel(const SharedChannel&) = delete;
  SharedChannel& operator=(const SharedChannel&) = delete;

  channel::Channel& get() const { return *channel_; }
  // NAME=VALUE, by which programs find it.
  std::string variable() const;

 private:
  Fd memory_;
  channel::Channel* channel_;
};

}  // namespace hblsim::host
