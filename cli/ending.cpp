#include "cli/ending.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "cli/messages.h"
#include "cli/standard_streams.h"
#include "driver_shim/host/host.h"

namespace hblsim::cli {
namespace {

int status_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Interrupted& interruption) {
    return 128 + interruption.signal;
  } catch (...) {
    return host::kSimulatorFailed;
  }
}

}  // namespace

void stop_if_interrupted() {
  if (const int signal = host::SignalCatcher::pending()) throw Interrupted{signal};
}

bool Ending::attempt(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (...) {
    if (failure_) end_by(failure_);
    failure_ = unwrapped(std::current_exception());
    return false;
  }
}

int Ending::signal() const { return failure_ ? std::max(status_of(failure_) - 128, 0) : 0; }

int Ending::status(int status) const {
  return status_after_lost_output(failure_ ? status_of(failure_) : status);
}

void Ending::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

int end_by(const std::exception_ptr& failure) {
  const int status = status_of(failure);
  if (status != host::kSimulatorFailed) {
    fmt::print(stderr, "hblsim: interrupted\n");
  } else if (!reader_has_gone()) {
    const bool of_output = std::ferror(stdout) != 0;
    fmt::print(stderr, "hblsim: {}{}\n", of_output ? "standard output: " : "", explain(failure));
  }
  return status_after_lost_output(status);
}

}  // namespace hblsim::cli
