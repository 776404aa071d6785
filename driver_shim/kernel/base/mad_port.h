// A port's QP 1, as the connection manager sees it.
#pragma once

#include <functional>

#include "driver_shim/kernel/base/gids.h"
#include "formats/mad.h"

namespace hblsim::kernel {

// The IP header of a MAD.
struct MadRoute {
  Gid source;
  Gid destination;
  std::uint8_t traffic_class;
  std::uint8_t hop_limit;
};

class MadPort {
 public:
  virtual ~MadPort() = default;

  // The destination must be a port's GID.
  virtual void send(const MadRoute& route, const formats::mad::Mad& mad) = 0;
  // Gives `take` all that has arrived.
  virtual void poll(const std::function<void(const MadRoute&, const formats::mad::Mad&)>& take) = 0;

  // Asks for a poll(). It comes once, until that is done.
  std::function<void()> on_interrupt;
};

}  // namespace hblsim::kernel
