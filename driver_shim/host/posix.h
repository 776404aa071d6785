// Small conveniences over the operating system.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <ctime>
#include <string>
#include <system_error>
#include <utility>

namespace hblsim::host {

// Asks the kernel. The vDSO would use rdtsc, which faults here: see TscMode.
std::chrono::nanoseconds read_clock(clockid_t clock);

// It moves with the kernel's tick, a few milliseconds at a time, and costs next to nothing.
struct WallClock {
  using duration = std::chrono::nanoseconds;
  using time_point = std::chrono::time_point<WallClock, duration>;

  static time_point now();
  static time_point exactly_now() { return time_point(read_clock(CLOCK_MONOTONIC)); }
};

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Throws std::system_error if `result` is negative.
template <class Result>
Result checked(Result result, const char* doing) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), doing);
  return result;
}

// Empty if the file cannot be read.
std::string read_text(const std::string& path);

}  // namespace hblsim::host
