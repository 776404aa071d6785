#include "driver_shim/host/posix.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <array>

namespace hblsim::host {
namespace {

std::chrono::nanoseconds span_of(timespec time) {
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

}  // namespace

std::chrono::nanoseconds read_clock(clockid_t clock) {
  timespec time{};
  syscall(SYS_clock_gettime, clock, &time);
  return span_of(time);
}

WallClock::time_point WallClock::now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time_point(span_of(time));
}

std::string read_text(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece;
  for (ssize_t bytes = 0; file && (bytes = read(file.get(), piece.data(), piece.size())) > 0;) {
    text.append(piece.data(), bytes);
  }
  return text;
}

}  // namespace hblsim::host
