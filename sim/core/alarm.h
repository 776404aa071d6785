#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "sim/core/time.h"

namespace hblsim {

// Runs `action` at a chosen time, from an SC_METHOD process that all alarms share. It costs nothing
// while it is not set, and may be destroyed at any time but during its action.
// Alarms that are due together ring in the order in which they were set, so one that only looks on
// cannot change the order of the others.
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
  bool of_model_;
};

// Where the simulation stands among the model's own alarms, for tools that act between two of them.
class ModelRings {
 public:
  // Calls `before_ring` ahead of each, for as long as it lives.
  class Watcher {
   public:
    explicit Watcher(std::function<void()> before_ring);
    ~Watcher();
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;

   private:
    std::function<void()> before_ring_;
  };

  // The alarms made so far are the model's, and later ones are not.
  static void seal();
  // How many have begun to ring at the present time.
  static std::uint32_t at_present();
  static bool inside();
};

// Runs the simulation for `span`, or until nothing is left to do.
void simulate(Time span = kNever);

// As simulate(), but the clock stops at the last event. False if `deadline` came first.
bool simulate_until_idle(Time deadline);

// Makes simulate() return once the current delta cycle ends. It may be called again later.
void pause_simulation();

}  // namespace hblsim
