#include "driver_shim/host/signal_catcher.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "driver_shim/channel/futex.h"

namespace hblsim::host {
namespace {

channel::Futex* bell = nullptr;
std::atomic<int> latest = 0;  // negated if it came from the terminal

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  static std::chrono::steady_clock::time_point first_untaken;
  const auto present = std::chrono::steady_clock::now();
  if (latest == 0) first_untaken = present;
  if (signal != SIGPIPE && present - first_untaken > std::chrono::seconds(3)) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  // Ctrl-C also ends the readers of the outputs, and the first cause is the true one.
  if (signal == SIGPIPE && latest != 0) return;
  latest = info->si_code == SI_KERNEL && signal == SIGINT ? -signal : signal;
  channel::post(*bell);
}

}  // namespace

SignalCatcher::SignalCatcher(channel::Futex& notifications)
    : outer_(std::exchange(bell, &notifications)) {
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &old_[i]);
    if (old_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &action, nullptr);
  }
}

SignalCatcher::~SignalCatcher() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &old_[i], nullptr);
  bell = outer_;
}

int SignalCatcher::pending() { return std::abs(latest); }

std::optional<SignalCatcher::Caught> SignalCatcher::take() {
  const int signal = latest.exchange(0);
  if (signal == 0) return std::nullopt;
  return Caught{std::abs(signal), signal < 0};
}

}  // namespace hblsim::host
