#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver_shim/channel/channel.h"
#include "sim/core/time.h"

namespace hblsim::host {

class Process;

// An entry of the thread table.
struct Thread {
  enum class State : std::uint8_t {
    kRunning,
    kRequesting,  // its request is carried out at `due`
    kReady,       // it gets its reply, and a time slice, at `due`
    kParked,      // in `wait`, until `due` at the latest
    kHeld,        // in a close or an open that waits for a driver
    kOutside,     // running or asleep outside lockstep
    kGone,
  };

  Time clock() const { return Time{slot->clock}; }
  bool awaits_reply() const { return state >= State::kRequesting && state <= State::kHeld; }

  channel::Slot* slot;
  std::shared_ptr<Process> process;
  pid_t pid;
  pid_t tid;
  std::string name;

  State state = State::kOutside;
  Time due = kNever;
  std::uint64_t ticket = 0;  // among threads that are due together, the lowest goes first

  channel::Wait wait;
  Time not_before{0};  // a change to what it watches wakes it no sooner
  std::vector<channel::Watch> watches;
  std::vector<std::uint8_t> own_memory;  // as it was when the wait began
  unsigned releases_awaited = 0;
  bool stopped = false;  // by another of the run's programs: time goes on without it

  bool preempted =
      false;  // it is outside because it slept in a call that the shim does not simulate
  bool ever_preempted = false;
  std::uint64_t moves_when_left = 0;
};

}  // namespace hblsim::host
