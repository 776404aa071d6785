#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver_shim/host/posix.h"
#include "driver_shim/host/tasks.h"
#include "driver_shim/host/thread_table.h"

namespace hblsim::host {

// The run's threads outside lockstep: shells, debuggers, programs that are still
// starting or already exiting. Simulated time stands still until all of them sleep, so how long
// they take changes nothing.
class TaskMonitor {
 public:
  TaskMonitor(pid_t reaper, channel::Channel& channel, const ThreadTable& table,
              std::function<void()> while_waiting);

  // One scan of /proc, with no waiting.
  void look();
  // Returns false if it gave up on a program that keeps computing.
  bool wait_until_idle();

  // These are as of the last scan.
  const std::vector<Task>& tasks() const { return tasks_; }
  // Whether one could be woken by a write to a pipe or socket.
  bool reactive() const { return reactive_; }
  // Whether one waits for what may come from outside the run.
  bool listening() const { return listening_; }
  // Whether one will move by itself.
  bool active() const { return active_; }
  bool sleeps_on_timer() const { return sleeps_on_timer_; }
  // Whether none has run since. A scan is not atomic, and can miss one as it wakes another.
  bool scan_is_current() const;
  // A fast path, which spares a look at the threads in lockstep: whether all others have slept on
  // since wait_until_idle().
  bool undisturbed() const;

  // Whether anything was posted to the channel since the last scan began.
  bool notified() const { return channel_.notifications != notifications_seen_; }
  void await_notification(std::chrono::microseconds limit) const;

  // A line for each process outside lockstep.
  std::vector<std::string> describe() const;

 private:
  std::vector<Task> list() const;
  void scan();
  void classify();
  bool in_lockstep(const Task& task) const;

  pid_t reaper_;
  channel::Channel& channel_;
  const ThreadTable& table_;
  std::function<void()> while_waiting_;
  std::vector<Task> tasks_;
  std::uint32_t notifications_seen_ = 0;
  bool gave_up_ = false;
  bool reactive_ = false;
  bool listening_ = false;
  bool active_ = true;
  bool sleeps_on_timer_ = false;
};

}  // namespace hblsim::host
