#pragma once

#include "driver_shim/host/core_pin.h"
#include "driver_shim/host/file_releases.h"
#include "driver_shim/host/run_state.h"

namespace hblsim::host {

// What led the simulator to look for changes. A change that wall time set off makes the run not
// reproducible.
enum class Cause : std::uint8_t { kSimulation, kWallTime };

// Keeps the thread table in step with what happens outside time slices: threads that join or come
// back, signals, deaths, and the files that those close.
class Membership {
 public:
  Membership(RunState& run, FileReleases& releases, CorePin& pin)
      : run_(run), releases_(releases), pin_(pin) {}

  // The simulation has started, signalled or ended a thread or a program.
  void expect_changes() { changes_expected_ = true; }
  // It has at most given programs outside lockstep something to do.
  void expect_reactions() { reactions_expected_ = true; }
  bool changes_expected() const { return changes_expected_ || reactions_expected_; }
  // A program is about to send a signal.
  void expect_signal() { signal_expected_ = saw_signals_ = true; }
  bool saw_signals() const { return saw_signals_; }

  // Waits until every thread of the run sleeps, and takes in what has changed.
  void resync(Cause cause);
  // Now and then, looks for what sends no notification, such as a killed process.
  void poll() {
    if (WallClock::now() >= next_poll_) poll_now();
  }

 private:
  void poll_now();
  bool admit(bool expected);
  void set_epochs();

  RunState& run_;
  FileReleases& releases_;
  CorePin& pin_;
  bool changes_expected_ = false;
  bool reactions_expected_ = false;
  bool signal_expected_ = false;
  bool saw_signals_ = false;
  bool ever_joined_ = false;
  WallClock::time_point next_poll_{};
};

}  // namespace hblsim::host
