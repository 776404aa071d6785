// The program's signal handlers run only in its time slices, and share SIGSEGV and SIGTRAP with the
// shim.
#pragma once

#include <csignal>
#include <cstdint>

namespace hblsim::preload {

// Puts the shim in front of the handlers that the program has, and of those that it sets later.
void take_over_signals();
void unblock_reserved_signals();
void restore_default_action(int signal);

// Raises again the signals that came while this thread was in the shim.
void deliver_held_signals();

// How many handlers this thread has run, and whether the last had SA_RESTART.
std::uint64_t signals_handled();
bool last_handler_restarts();

// Which of the shim's signals the program believes this thread to have blocked.
std::uint64_t& virtual_mask();

// Sets the signal mask for the length of a call such as ppoll. A null mask changes nothing.
class TemporaryMask {
 public:
  explicit TemporaryMask(const sigset_t* mask);
  ~TemporaryMask();
  TemporaryMask(const TemporaryMask&) = delete;
  TemporaryMask& operator=(const TemporaryMask&) = delete;

 private:
  bool changed_;
  std::uint64_t old_ = 0;
};

}  // namespace hblsim::preload
