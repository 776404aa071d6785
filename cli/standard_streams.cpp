#include "cli/standard_streams.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <iostream>

#include "driver_shim/host/host.h"
#include "driver_shim/host/signal_catcher.h"

namespace hblsim::cli {
namespace {

volatile std::sig_atomic_t pipe_broke = 0;
int lost_messages = 0;  // the errno

ssize_t write_or_drop(void* /*cookie*/, const char* text, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t written = write(STDERR_FILENO, text + done, bytes - done);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      lost_messages = errno;
      break;
    }
    done += written;
  }
  return static_cast<ssize_t>(bytes);
}

}  // namespace

void guard_standard_streams() {
  // A closed one would be taken by the first file opened. Writes to its stand-in still fail.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  // Programs would inherit SIG_IGN, but not a handler.
  if (std::signal(SIGPIPE, [](int) { pipe_broke = 1; }) == SIG_IGN) std::signal(SIGPIPE, SIG_IGN);
  if (std::FILE* const forgiving = fopencookie(nullptr, "w", {.write = write_or_drop})) {
    std::setvbuf(forgiving, nullptr, _IONBF, 0);
    stderr = forgiving;
  }
}

bool reader_has_gone() { return pipe_broke != 0 || host::SignalCatcher::pending() == SIGPIPE; }

int status_after_lost_output(int status) {
  if (reader_has_gone() || lost_messages == EPIPE) return 128 + SIGPIPE;
  // Whoever closed it wants no messages.
  const bool lost = lost_messages != 0 && lost_messages != EBADF;
  return lost && status == 0 ? host::kSimulatorFailed : status;
}

int flush_standard_streams(int status) {
  const bool delivered = std::fflush(stdout) == 0 && std::cout.flush();
  const int error = errno;
  if (!delivered && !reader_has_gone()) {
    fmt::print(stderr, "hblsim: cannot write to standard output: {}\n", std::strerror(error));
  }
  return status_after_lost_output(delivered ? status : host::kSimulatorFailed);
}

}  // namespace hblsim::cli
