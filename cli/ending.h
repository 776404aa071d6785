// How a command ends: the same way after a signal, a failure or a success.
#pragma once

#include <exception>
#include <functional>
#include <string_view>

#include "driver_shim/host/signal_catcher.h"

namespace hblsim::cli {

// A signal has asked the command to stop, and it has stopped all that it started.
struct Interrupted {
  int signal;
};

// How such a reason starts in a report's irreproducible_because.
inline constexpr std::string_view kStoppedBySignal = "the run was stopped by signal ";

// Throws Interrupted if a signal has come while an Ending lives.
void stop_if_interrupted();

// Lives while a run's outputs are open. Neither a signal nor a failure keeps one of them from being
// finished, and the status that the report gives is the one that the process exits with.
class Ending {
 public:
  // Runs `step`, and keeps whatever it throws for later. False if it threw.
  bool attempt(const std::function<void()>& step);

  // The one that stopped a step, or 0.
  int signal() const;
  // The exit status, if the workload gave `status` and nothing more fails.
  int status(int status) const;
  void throw_if_failed() const;

 private:
  std::atomic<std::uint32_t> caught_{0};
  host::SignalCatcher signals_{caught_};
  std::exception_ptr failure_;
};

// Tells the user why the command ends, and gives its exit status.
int end_by(const std::exception_ptr& failure);

}  // namespace hblsim::cli
