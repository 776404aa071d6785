#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace hblsim::cli {

// Counts finished runs on standard error: in place on a terminal, otherwise a line every 10 s.
class Progress {
 public:
  Progress(std::string label, std::size_t total);
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance();
  // Makes room for another line.
  void erase() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  std::size_t total_;
  std::size_t done_ = 0;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace hblsim::cli
