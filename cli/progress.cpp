#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

namespace hblsim::cli {

Progress::Progress(std::string label, std::size_t total)
    : label_(std::move(label)), total_(total), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::advance() {
  ++done_;
  const Clock::time_point present = Clock::now();
  if (!on_terminal_ && present - shown_ < std::chrono::seconds(10)) return;
  shown_ = present;
  const auto left =
      std::chrono::ceil<std::chrono::seconds>((present - started_) / done_ * (total_ - done_));
  erase();
  fmt::print(stderr, "hblsim: {}: {} of {} runs, about {}:{:02} left{}", label_, done_, total_,
             left.count() / 60, left.count() % 60, on_terminal_ ? "" : "\n");
}

void Progress::erase() const {
  if (on_terminal_) fmt::print(stderr, "\r\033[K");
}

}  // namespace hblsim::cli
