// What /proc says of the run's processes. Whatever runs free of lockstep is known only this way.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace hblsim::host {

struct Task {
  enum class State : std::uint8_t { kGone, kBusy, kAsleep, kStopped, kInDebugger };

  static Task look_up(pid_t pid, pid_t tid);
  bool operator==(const Task&) const = default;

  pid_t pid = 0;
  pid_t tid = 0;
  State state = State::kGone;
  std::uint64_t switches = 0;  // if two readings agree, it has not run in between
};

// The live threads of these processes and of all their descendants, in order of tid.
std::vector<Task> list_tasks(std::vector<pid_t> roots);

// The system call in which a thread sleeps.
struct Sleep {
  enum class Kind : std::uint8_t {
    kPassive,    // for a child or a signal
    kReactive,   // for another of the run's threads, most likely
    kListening,  // for a terminal, a socket or the like
    kTimed,
    kOutput,  // for whoever reads the run's own output
  };
  static Sleep of(const Task& task);

  Kind kind = Kind::kListening;
  std::string call = "a system call";
};

std::string command_name(pid_t pid);

}  // namespace hblsim::host
