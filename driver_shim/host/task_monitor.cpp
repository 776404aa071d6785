#include "driver_shim/host/task_monitor.h"

#include <fmt/core.h>

#include <algorithm>

namespace hblsim::host {
namespace {

using std::chrono::microseconds;

constexpr auto kBusyTimeout = std::chrono::seconds{5};
constexpr auto kTimeoutAfterGivingUp = std::chrono::milliseconds{5};
constexpr int kMostRescans = 20;

}  // namespace

TaskMonitor::TaskMonitor(pid_t reaper, channel::Channel& channel, const ThreadTable& table,
                         std::function<void()> while_waiting)
    : reaper_(reaper), channel_(channel), table_(table), while_waiting_(std::move(while_waiting)) {}

std::vector<Task> TaskMonitor::list() const {
  std::vector<pid_t> roots = table_.pids();
  roots.push_back(reaper_);
  return list_tasks(std::move(roots));
}

void TaskMonitor::scan() {
  notifications_seen_ = channel_.notifications;
  tasks_ = list();
}

bool TaskMonitor::scan_is_current() const {
  const auto free_of = [this](std::vector<Task> tasks) {
    std::erase_if(tasks,
                  [this](const Task& task) { return task.pid == reaper_ || in_lockstep(task); });
    return tasks;
  };
  // The reaper may have ranks yet to start, and a thread may ask to join before it posts.
  const auto is_on_its_way = [this](const Task& task) {
    if (task.pid == reaper_) return task.state == Task::State::kBusy;
    const Thread* thread = table_.find(task.tid);
    return in_lockstep(task) && (thread == nullptr || thread->state == Thread::State::kOutside);
  };
  const std::vector<Task> fresh = list();
  return std::ranges::none_of(fresh, is_on_its_way) && free_of(tasks_) == free_of(fresh);
}

bool TaskMonitor::undisturbed() const {
  return channel_.settings.fast_paths && !gave_up_ &&
         std::ranges::all_of(tasks_,
                             [this](const Task& task) {
                               return in_lockstep(task) ||
                                      (task.state == Task::State::kAsleep &&
                                       Task::look_up(task.pid, task.tid) == task);
                             }) &&
         !notified();
}

bool TaskMonitor::in_lockstep(const Task& task) const {
  const Thread* thread = table_.find(task.tid);
  if (thread != nullptr && thread->state != Thread::State::kOutside) return true;
  return std::ranges::any_of(channel_.slots, [&](const channel::Slot& slot) {
    return slot.tid == task.tid && slot.state == channel::SlotState::kArriving;
  });
}

void TaskMonitor::classify() {
  reactive_ = listening_ = active_ = sleeps_on_timer_ = false;
  for (const Task& task : tasks_) {
    if (task.pid == reaper_ || task.state == Task::State::kStopped || in_lockstep(task)) continue;
    if (task.state != Task::State::kAsleep) {
      reactive_ = active_ = true;
      continue;
    }
    const Sleep::Kind kind = Sleep::of(task).kind;
    sleeps_on_timer_ |= kind == Sleep::Kind::kTimed;
    reactive_ |= kind == Sleep::Kind::kReactive || kind == Sleep::Kind::kListening;
    listening_ |= kind == Sleep::Kind::kListening;
    active_ |= kind == Sleep::Kind::kTimed || kind == Sleep::Kind::kOutput;
  }
}

void TaskMonitor::look() {
  scan();
  classify();
}

bool TaskMonitor::wait_until_idle() {
  auto start = WallClock::now();
  microseconds pause{50};
  std::vector<Task> asleep;
  for (int rescans = 0;;) {
    scan();
    bool busy = false;
    bool must_wait = false;
    for (const Task& task : tasks_) {
      if (task.state != Task::State::kBusy && task.state != Task::State::kInDebugger) continue;
      busy = true;
      const Thread* thread = table_.find(task.tid);
      must_wait |= task.state == Task::State::kInDebugger || in_lockstep(task) ||
                   (thread != nullptr && thread->preempted);
    }
    if (!busy) {
      // One thread can wake another behind the scan's back, but not without running itself.
      if (tasks_ == asleep || ++rescans > kMostRescans) break;
      asleep = tasks_;
      // One that was preempted within `wait` shows as asleep. Linux names its call only once it has
      // left the run queue, and the next scan then sees that it has run.
      for (const Task& task : tasks_) {
        if (task.state == Task::State::kAsleep && !in_lockstep(task)) Sleep::of(task);
      }
      continue;
    }
    if (must_wait && !gave_up_) start = WallClock::now();
    if (!must_wait &&
        WallClock::now() - start > (gave_up_ ? kTimeoutAfterGivingUp : kBusyTimeout)) {
      classify();
      gave_up_ = true;
      return false;
    }
    while_waiting_();
    await_notification(pause);
    pause = std::min(pause * 3 / 2, microseconds{5000});
  }
  classify();
  gave_up_ = false;
  return true;
}

void TaskMonitor::await_notification(microseconds limit) const {
  channel::futex_wait(channel_.notifications, notifications_seen_, limit.count());
}

std::vector<std::string> TaskMonitor::describe() const {
  const std::vector<pid_t> joined = table_.pids();
  std::vector<std::string> lines;
  for (const Task& task : list_tasks({reaper_})) {
    if (task.pid == reaper_ || task.pid != task.tid || std::ranges::count(joined, task.pid) > 0)
      continue;
    const bool asleep = task.state == Task::State::kAsleep;
    lines.push_back(fmt::format("{}, which is outside lockstep, {}", command_name(task.pid),
                                asleep ? "waits in " + Sleep::of(task).call
                                : task.state == Task::State::kBusy ? "is computing"
                                                                   : "is stopped"));
  }
  return lines;
}

}  // namespace hblsim::host
