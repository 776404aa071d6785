#pragma once

#include "driver_shim/host/membership.h"

namespace hblsim::host {

// A blocking connect to a local port waits for its listener, but only while some other program
// could still begin to listen. This decides when none can, and then lets the connect go on.
class ConnectGate {
 public:
  ConnectGate(RunState& run, Membership& membership) : run_(run), membership_(membership) {}

  // Whether a connect waits, and nothing else in the run can move.
  bool deadlocked() const;
  // Ends the oldest such wait; or only resyncs, if the last scan of /proc is out of date.
  void open();

 private:
  std::vector<Thread*> connectors() const;

  RunState& run_;
  Membership& membership_;
};

}  // namespace hblsim::host
