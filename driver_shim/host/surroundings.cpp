#include "driver_shim/host/surroundings.h"

#include <fmt/core.h>

#include <algorithm>

namespace hblsim::host {
namespace {

using std::chrono::microseconds;

constexpr auto kPatience = std::chrono::seconds{5};
constexpr auto kPatienceOnceLost = std::chrono::milliseconds{5};
constexpr int kFlickersAllowed = 20;

}  // namespace

Surroundings::Surroundings(pid_t keeper, channel::Channel& channel, const ThreadTable& table,
                           std::function<void()> attend)
    : keeper_(keeper), channel_(channel), table_(table), attend_(std::move(attend)) {}

std::vector<Task> Surroundings::list() const {
  std::vector<pid_t> roots = table_.pids();
  roots.push_back(keeper_);
  return list_tasks(std::move(roots));
}

void Surroundings::take_census() {
  attention_seen_ = channel_.attention;
  tasks_ = list();
}

bool Surroundings::census_holds() const {
  const auto free_of = [this](std::vector<Task> tasks) {
    std::erase_if(tasks,
                  [this](const Task& task) { return task.pid == keeper_ || takes_turns(task); });
    return tasks;
  };
  // The keeper may have ranks yet to start, and a thread may ask for turns before it rings.
  const auto is_on_its_way = [this](const Task& task) {
    if (task.pid == keeper_) return task.state == Task::State::kBusy;
    const Thread* thread = table_.find(task.tid);
    return takes_turns(task) && (thread == nullptr || thread->state == Thread::State::kOutside);
  };
  const std::vector<Task> fresh = list();
  return std::ranges::none_of(fresh, is_on_its_way) && free_of(tasks_) == free_of(fresh);
}

bool Surroundings::takes_turns(const Task& task) const {
  const Thread* thread = table_.find(task.tid);
  if (thread != nullptr && thread->state != Thread::State::kOutside) return true;
  return std::ranges::any_of(channel_.slots, [&](const channel::Slot& slot) {
    return slot.tid == task.tid && slot.presence == channel::Presence::kArriving;
  });
}

void Surroundings::classify() {
  reactive_ = listening_ = restless_ = sleeps_on_timer_ = false;
  for (const Task& task : tasks_) {
    if (task.pid == keeper_ || task.state == Task::State::kStopped || takes_turns(task)) continue;
    if (task.state != Task::State::kAsleep) {
      reactive_ = restless_ = true;
      continue;
    }
    const Sleep::Kind kind = Sleep::of(task).kind;
    sleeps_on_timer_ |= kind == Sleep::Kind::kTimed;
    reactive_ |= kind == Sleep::Kind::kReactive || kind == Sleep::Kind::kListening;
    listening_ |= kind == Sleep::Kind::kListening;
    restless_ |= kind == Sleep::Kind::kTimed || kind == Sleep::Kind::kOutput;
  }
}

void Surroundings::look() {
  take_census();
  classify();
}

bool Surroundings::wait_until_quiet() {
  auto start = WallClock::now();
  microseconds pause{50};
  std::vector<Task> asleep;
  for (int flickers = 0;;) {
    take_census();
    bool busy = false;
    bool must_wait = false;
    for (const Task& task : tasks_) {
      if (task.state != Task::State::kBusy && task.state != Task::State::kInDebugger) continue;
      busy = true;
      const Thread* thread = table_.find(task.tid);
      must_wait |= task.state == Task::State::kInDebugger || takes_turns(task) ||
                   (thread != nullptr && thread->lost_turn);
    }
    if (!busy) {
      // One thread can wake another behind the census's back, but not without running itself.
      if (tasks_ == asleep || ++flickers > kFlickersAllowed) break;
      asleep = tasks_;
      continue;
    }
    if (must_wait && !gave_up_) start = WallClock::now();
    if (!must_wait && WallClock::now() - start > (gave_up_ ? kPatienceOnceLost : kPatience)) {
      classify();
      gave_up_ = true;
      return false;
    }
    attend_();
    await_news(pause);
    pause = std::min(pause * 3 / 2, microseconds{5000});
  }
  classify();
  gave_up_ = false;
  return true;
}

void Surroundings::await_news(microseconds limit) const {
  channel::futex_wait(channel_.attention, attention_seen_, limit.count());
}

std::vector<std::string> Surroundings::describe() const {
  const std::vector<pid_t> joined = table_.pids();
  std::vector<std::string> lines;
  for (const Task& task : list_tasks({keeper_})) {
    if (task.pid == keeper_ || task.pid != task.tid || std::ranges::count(joined, task.pid) > 0)
      continue;
    const bool asleep = task.state == Task::State::kAsleep;
    lines.push_back(fmt::format("{}, which takes no turns, {}", command_name(task.pid),
                                asleep ? "waits in " + Sleep::of(task).call
                                : task.state == Task::State::kBusy ? "is computing"
                                                                   : "is stopped"));
  }
  return lines;
}

}  // namespace hblsim::host
