#pragma once

#include <cstdint>

#include "sim/core/time.h"

namespace hblsim {

class SwitchPort;

// What can be seen at the switches' ports, for one class. Network::observe() takes one.
class FabricProbe {
 public:
  virtual ~FabricProbe() = default;

  // A frame has joined the output's queue, or its last bit has left.
  virtual void queue_changed(const SwitchPort& /*port*/, unsigned /*traffic_class*/,
                             std::uint64_t /*bytes*/, Time /*at*/) {}
  // The far end has paused the output, or let it go.
  virtual void paused(const SwitchPort& /*port*/, unsigned /*traffic_class*/, bool /*on*/,
                      Time /*at*/) {}
  // The input pauses the far end, or lets it go.
  virtual void pausing(const SwitchPort& /*port*/, unsigned /*traffic_class*/, bool /*on*/,
                       Time /*at*/) {}
};

}  // namespace hblsim
