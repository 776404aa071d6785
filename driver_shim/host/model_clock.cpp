#include "driver_shim/host/model_clock.h"

#include <systemc>

#include "sim/core/alarm.h"

namespace hblsim::host {
namespace {

constexpr Time kSlice = std::chrono::microseconds{20};

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

}  // namespace

// SystemC knows of no activity until it has started, and warns if it starts with none.
ModelClock::ModelClock() {
  Alarm nothing([] {});
  nothing.ring_by(now());
  sc_core::sc_start(sc_core::SC_ZERO_TIME);
}

Time ModelClock::next_activity() const {
  if (!sc_core::sc_pending_activity()) return kNever;
  return now() + Time{sc_core::sc_time_to_pending_activity().value()};
}

void ModelClock::run(Time limit) {
  const Time next = next_activity();
  running_ = true;
  if (next == kNever || limit - next <= kSlice) {
    sc_core::sc_start(to_sc(limit - now()));
  } else {
    sc_core::sc_start(to_sc(next + kSlice - now()), sc_core::SC_EXIT_ON_STARVATION);
  }
  running_ = false;
}

void ModelClock::interrupt() const {
  if (running_) pause_simulation();
}

}  // namespace hblsim::host
