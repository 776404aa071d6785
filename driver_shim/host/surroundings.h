#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver_shim/host/census.h"
#include "driver_shim/host/posix.h"
#include "driver_shim/host/thread_table.h"

namespace hblsim::host {

// The run's threads that have no turn to wait for: shells, debuggers, programs that are still
// starting or already exiting. Simulated time stands still until all of them sleep, so how long
// they take changes nothing.
class Surroundings {
 public:
  Surroundings(pid_t keeper, channel::Channel& channel, const ThreadTable& table,
               std::function<void()> attend);

  // One census, with no waiting.
  void look();
  // Returns false if it gave up on a program that keeps computing.
  bool wait_until_quiet();

  // These are as of the last census.
  const std::vector<Task>& tasks() const { return tasks_; }
  // Whether one could be woken by a write to a pipe or socket.
  bool reactive() const { return reactive_; }
  // Whether one waits for what may come from outside the run.
  bool listening() const { return listening_; }
  // Whether one will move by itself.
  bool restless() const { return restless_; }
  bool sleeps_on_timer() const { return sleeps_on_timer_; }
  // Whether none has run since. A census is not atomic, and can miss one as it wakes another.
  bool census_holds() const;

  // Whether the channel's bell has rung since the last census began.
  bool has_news() const { return channel_.attention != attention_seen_; }
  void await_news(std::chrono::microseconds limit) const;

  // A line for each process that takes no turns.
  std::vector<std::string> describe() const;

 private:
  std::vector<Task> list() const;
  void take_census();
  void classify();
  bool takes_turns(const Task& task) const;

  pid_t keeper_;
  channel::Channel& channel_;
  const ThreadTable& table_;
  std::function<void()> attend_;
  std::vector<Task> tasks_;
  std::uint32_t attention_seen_ = 0;
  bool gave_up_ = false;
  bool reactive_ = false;
  bool listening_ = false;
  bool restless_ = true;
  bool sleeps_on_timer_ = false;
};

}  // namespace hblsim::host
