#pragma once

#include <array>
#include <csignal>
#include <optional>

#include "driver_shim/channel/futex.h"

namespace hblsim::host {

// Catches SIGINT, SIGTERM and SIGHUP for as long as it lives, unless they were being ignored.
class SignalCatcher {
 public:
  struct Caught {
    int signal;
    bool from_terminal;  // so the programs have had it too
  };

  // Each signal posts to `notifications`.
  explicit SignalCatcher(channel::Futex& notifications);
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;

  static std::optional<Caught> take();

 private:
  static constexpr std::array<int, 4> kSignals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> old_{};
};

}  // namespace hblsim::host
