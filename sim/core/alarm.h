#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "sim/core/time.h"

namespace hblsim {

// An SC_METHOD process that runs `action` at a chosen time. It costs nothing while it is not set,
// and its process is made on first use. It may be destroyed at any time but during its action.
class Alarm {
 public:
  explicit Alarm(std::function<void()> action);
  ~Alarm();
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  // Rings at `at`, or in the next delta cycle if that has passed. An earlier setting stands.
  void ring_by(Time at) {
    if (at < due_) set(at);
  }
  void cancel();

  // Activations of all alarms so far: the simulator's own cost, in SystemC events.
  static std::uint64_t total_rings();

 private:
  struct Process;

  void set(Time at);

  std::function<void()> action_;
  std::unique_ptr<Process> process_;
  Time due_ = kNever;
};

// Runs the simulation for `span`, or until nothing is left to do.
void simulate(Time span = kNever);

// As simulate(), but the clock stops at the last event. False if `deadline` came first.
bool simulate_until_idle(Time deadline);

// Makes simulate() return once the current delta cycle ends. It may be called again later.
void pause_simulation();

}  // namespace hblsim
