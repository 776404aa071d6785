// A program's signal handlers run only in its time slices. It shares SIGSEGV, SIGSYS and SIGTRAP
// with the shim: it can handle them, and seem to block them.
#pragma once

#include <csignal>
#include <cstdint>

#include "driver_shim/preload/system_call.h"

namespace hblsim::preload {

// A set of signals, as Linux keeps it.
using SignalSet = std::uint64_t;
SignalSet reserved_signals();

// As rt_sigaction takes it.
struct SignalAction {
  void (*handler)(int, siginfo_t*, void*);
  unsigned long flags;
  void (*restorer)();
  SignalSet mask;
};
// Either may be null. The shim stands in front of every handler.
long exchange_action(int signal, const SignalAction* wanted, SignalAction* old);

void take_over_signals();
void restore_default_action(int signal);
void change_mask(int how, SignalSet mask, SignalSet* old = nullptr);

// Raises again the signals that came while this thread was in the shim.
void deliver_held_signals();
bool holds_signals();

// How many handlers this thread has run, and whether the last had SA_RESTART.
std::uint64_t signals_handled();
bool last_handler_restarts();

// Which of the reserved signals the program believes this thread to have blocked.
SignalSet& virtual_mask();

// The signal set that a call such as ppoll takes. While this lives, the call has a copy of it
// without the reserved signals.
class WaitMask {
 public:
  explicit WaitMask(SystemCall& call);
  WaitMask(const WaitMask&) = delete;
  WaitMask& operator=(const WaitMask&) = delete;

 private:
  SignalSet set_ = 0;
  std::array<long, 2> pointer_and_size_{};  // for pselect6
};

// Sets the signal mask for the length of a call such as ppoll. A null mask changes nothing.
class TemporaryMask {
 public:
  explicit TemporaryMask(const SignalSet* mask);
  ~TemporaryMask();
  TemporaryMask(const TemporaryMask&) = delete;
  TemporaryMask& operator=(const TemporaryMask&) = delete;

 private:
  bool changed_;
  SignalSet old_ = 0;
};

}  // namespace hblsim::preload
