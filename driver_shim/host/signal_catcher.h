#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <optional>

namespace hblsim::host {

// Catches SIGINT, SIGTERM and SIGHUP for as long as it lives, unless they were being ignored.
// One may live inside another. A signal that finds an earlier one still not taken after 3 s kills.
class SignalCatcher {
 public:
  struct Caught {
    int signal;
    bool from_terminal;  // so the programs have had it too
  };

  // Each signal posts to `notifications`.
  explicit SignalCatcher(std::atomic<std::uint32_t>& notifications);
  ~SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;

  static std::optional<Caught> take();
  // The signal that take() would give, or 0.
  static int pending();

 private:
  static constexpr std::array<int, 4> kSignals{SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> old_{};
  std::atomic<std::uint32_t>* outer_;
};

}  // namespace hblsim::host
