// TimedEvent, by its names in release 0.1.
#pragma once

#include "sim/core/timed_event.h"

namespace hblsim {

class Alarm : public TimedEvent {
 public:
  using TimedEvent::TimedEvent;

  void ring_by(Time at) { schedule_by(at); }
  static std::uint64_t total_rings() { return EventLoop::current().fired(); }
};

struct ModelRings : ModelEvents {
  static std::uint32_t at_present() { return fired_now(); }
};

}  // namespace hblsim
