#include "driver_shim/host/model_clock.h"

#include <systemc>

#include "sim/core/run_ahead.h"
#include "sim/core/timed_event.h"

namespace hblsim::host {
namespace {

constexpr Time kSlice = std::chrono::microseconds{20};

}  // namespace

// SystemC knows of no activity until it has started, and warns if it starts with none.
ModelClock::ModelClock() {
  TimedEvent nothing([] {});
  nothing.schedule_by(now());
  sc_core::sc_start(sc_core::SC_ZERO_TIME);
}

Time ModelClock::next_activity() const {
  if (!sc_core::sc_pending_activity()) return kNever;
  return now() + Time{sc_core::sc_time_to_pending_activity().value()};
}

Time ModelClock::end_of_run(Time limit) const {
  const Time next = next_activity();
  return next == kNever || limit - next <= kSlice ? limit : next + kSlice;
}

void ModelClock::run(Time limit) {
  const Time end = end_of_run(limit);
  running_ = true;
  run_ahead(end, end == limit ? StopAt::kEnd : StopAt::kLastEvent);
  running_ = false;
}

void ModelClock::interrupt() const {
  if (running_) pause_simulation();
}

}  // namespace hblsim::host
