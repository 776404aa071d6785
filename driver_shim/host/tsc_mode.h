#pragma once

#include <csignal>

namespace hblsim::host {

// Makes rdtsc fault in the simulator, as it does in the programs that share its core. Otherwise
// Linux writes a control register at every hand-off, which in a virtual machine costs more than
// the rest of it.
//
// A stray rdtsc only ends the mode, until the next match(). A program started in it would die.
class TscMode {
 public:
  TscMode() = default;
  ~TscMode();
  TscMode(const TscMode&) = delete;
  TscMode& operator=(const TscMode&) = delete;

  void match();

 private:
  bool handling_ = false;
};

}  // namespace hblsim::host
