#include "driver_shim/host/thread_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace hblsim::host {
namespace {

using channel::Slot;
using channel::SlotState;
using channel::WakeReason;
using Space = channel::Watch::Space;
using State = Thread::State;

template <std::size_t kBytes>
std::string_view text_of(const channel::Text<kBytes>& text) {
  return {text.begin(), std::ranges::find(text, '\0')};
}

bool has_thread(const std::vector<Task>& tasks, pid_t tid) {
  return std::ranges::binary_search(tasks, tid, {}, &Task::tid);
}

bool has_process(const std::vector<Task>& tasks, pid_t pid) {
  return std::ranges::find(tasks, pid, &Task::pid) != tasks.end();
}

}  // namespace

ThreadTable::ThreadTable(Process::Services services, const std::function<void()>& on_wake)
    : services_(services), on_wake_(on_wake) {}

ThreadTable::~ThreadTable() {
  for (const auto& [image, process] : processes_) process->end();
}

std::vector<pid_t> ThreadTable::pids() const {
  std::vector<pid_t> pids;
  pids.reserve(processes_.size());
  for (const auto& [image, process] : processes_) pids.push_back(process->pid());
  return pids;
}

Thread* ThreadTable::find(pid_t tid) const {
  const auto found =
      std::ranges::find(threads_, tid, [](const auto& thread) { return thread->tid; });
  return found != threads_.end() ? found->get() : nullptr;
}

std::vector<Slot*> ThreadTable::newcomers(pid_t first_pid) const {
  std::vector<Slot*> slots;
  for (Slot& slot : services_.channel.slots) {
    const auto owns_it = [&](const auto& thread) { return thread->slot == &slot; };
    if (slot.state == SlotState::kArriving && std::ranges::none_of(threads_, owns_it)) {
      slots.push_back(&slot);
    }
  }
  // Linux hands out ids in order, and may wrap around during the run.
  std::ranges::sort(slots, {}, [&](const Slot* slot) {
    return std::pair(slot->rank, static_cast<std::uint32_t>(slot->tid - first_pid));
  });
  return slots;
}

Thread& ThreadTable::add(Slot& slot) {
  if (!processes_.contains(slot.image)) {
    const auto replaced = std::ranges::find(processes_, slot.pid,
                                            [](const auto& entry) { return entry.second->pid(); });
    if (replaced != processes_.end()) end_process(replaced->first);
    remove_gone();
    const unsigned earlier = images_of_rank_[slot.rank]++;
    const std::string name =
        fmt::format("rank {}{} ({})", slot.rank, earlier == 0 ? "" : fmt::format(".{}", earlier),
                    text_of(slot.program));
    processes_[slot.image] = std::make_shared<Process>(services_, slot.pid, name);
  }
  const std::shared_ptr<Process>& process = processes_[slot.image];
  const unsigned number = process->threads_so_far++;
  slot.ordinal = threads_so_far_++;
  const std::string name =
      number == 0 ? process->name() : fmt::format("{} thread {}", process->name(), number);
  threads_.push_back(std::make_shared<Thread>(Thread{&slot, process, slot.pid, slot.tid, name}));
  process->threads.push_back(threads_.back().get());
  services_.log.print(Topic::kProcess, "{} joins", name);
  return *threads_.back();
}

void ThreadTable::end_process(std::uint32_t image) {
  const std::shared_ptr<Process> process = processes_.extract(image).mapped();
  for (Thread* thread : process->threads) thread->state = State::kGone;
  process->end();
}

void ThreadTable::remove_gone() {
  std::erase_if(threads_, [&](const std::shared_ptr<Thread>& thread) {
    if (thread->state != State::kGone) return false;
    services_.log.print(Topic::kProcess, "{} {}", thread->name,
                        thread->process->in_exec ? "runs another program" : "ends");
    std::erase(thread->process->threads, thread.get());
    thread->slot->state = SlotState::kVacant;
    return true;
  });
}

bool ThreadTable::any_dead(const std::vector<Task>& tasks) const {
  return std::ranges::any_of(threads_,
                             [&](const auto& thread) { return !has_thread(tasks, thread->tid); }) ||
         std::ranges::any_of(pids(), [&](pid_t pid) { return !has_process(tasks, pid); });
}

bool ThreadTable::remove_dead(const std::vector<Task>& tasks, bool execs_are_done) {
  const std::size_t before = threads_.size() + processes_.size();
  // A scan of /proc can race with an exit elsewhere in the list, so each death is confirmed.
  for (const auto& thread : threads_) {
    if (has_thread(tasks, thread->tid)) continue;
    if (Task::look_up(thread->pid, thread->tid).state == Task::State::kGone)
      thread->state = State::kGone;
  }
  std::vector<std::uint32_t> ended;
  for (const auto& [image, process] : processes_) {
    const bool emptied = std::ranges::all_of(
        process->threads, [](const Thread* thread) { return thread->state == State::kGone; });
    if ((process->in_exec && execs_are_done) || (emptied && !has_process(tasks, process->pid()))) {
      ended.push_back(image);
    }
  }
  for (const std::uint32_t image : ended) end_process(image);
  remove_gone();
  return threads_.size() + processes_.size() != before;
}

bool ThreadTable::update_stops(const std::vector<Task>& tasks, bool signal_sent) {
  bool resumed = false;
  for (const Task& task : tasks) {
    Thread* thread = find(task.tid);
    if (thread == nullptr) continue;
    const bool stopped = task.state == Task::State::kStopped && (thread->stopped || signal_sent);
    resumed |= std::exchange(thread->stopped, stopped) && !stopped;
  }
  return resumed;
}

Thread* ThreadTable::first() const {
  Thread* best = nullptr;
  for (const auto& thread : threads_) {
    if (thread->due == kNever || thread->stopped) continue;
    if (best == nullptr ||
        std::pair(thread->due, thread->ticket) < std::pair(best->due, best->ticket)) {
      best = thread.get();
    }
  }
  return best;
}

void ThreadTable::enqueue(Thread& thread, State state) {
  thread.state = state;
  thread.due = std::max(thread.clock(), now());
  thread.ticket = ++tickets_;
  on_wake_();
}

void ThreadTable::park(Thread& thread, Time least_poll) {
  Slot& slot = *thread.slot;
  thread.wait = slot.request.wait;
  const std::size_t watch_count = std::min<std::size_t>(slot.watch_count, slot.watches.size());
  thread.watches.assign(slot.watches.begin(), slot.watches.begin() + watch_count);
  thread.own_memory = thread.process->read_watched(thread.watches);
  thread.state = State::kParked;
  const bool polls = !thread.watches.empty() && thread.own_memory.empty();
  thread.not_before = thread.clock() + (polls ? least_poll : Time{0});
  set_due(thread);
  if (!thread.wait.again) thread.ticket = ++tickets_;
  slot.reply.result = static_cast<std::int64_t>(WakeReason::kDeadline);
  if (slot.signalled) wake(thread, WakeReason::kSignal, now());
}

void ThreadTable::set_due(Thread& thread) const {
  thread.due =
      std::max({services_.clock.model_time(thread.wait.deadline), thread.not_before, now()});
}

channel::Moment ThreadTable::first_distant_deadline() const {
  channel::Moment first = channel::kNoDeadline;
  for (const auto& thread : threads_) {
    if (thread->state == State::kParked && thread->due == kNever && !thread->stopped) {
      first = std::min(first, thread->wait.deadline);
    }
  }
  return first;
}

void ThreadTable::update_distant_deadlines() {
  for (const auto& thread : threads_) {
    if (thread->state == State::kParked && thread->due == kNever) set_due(*thread);
  }
}

void ThreadTable::wake(Thread& thread, WakeReason why, Time at) {
  if (thread.state != State::kParked) return;
  thread.state = State::kReady;
  thread.due = std::min(thread.due, std::max({at, thread.clock(), now()}));
  thread.slot->reply.result = static_cast<std::int64_t>(why);
  on_wake_();
}

unsigned ThreadTable::wake_key(const Thread& waker, channel::Key key, std::uint64_t most) {
  const bool shared = (key & channel::kSharedKey) != 0;
  std::vector<Thread*> waiters = parked([&](const Thread& thread) {
    return thread.wait.key == key && (shared || thread.process == waker.process);
  });
  waiters.resize(std::min<std::uint64_t>(waiters.size(), most));
  for (Thread* waiter : waiters) wake(*waiter, WakeReason::kKey, waker.clock());
  return static_cast<unsigned>(waiters.size());
}

void ThreadTable::wake_io() {
  for (const auto& thread : threads_) {
    if (thread->wait.on_io) wake(*thread, WakeReason::kEvent, now());
  }
}

void ThreadTable::wake_watchers(Space space, std::uint64_t address, std::uint64_t bytes) {
  const auto overlaps = [&](const channel::Watch& watch) {
    return watch.space == space && watch.address < address + bytes &&
           address < watch.address + watch.bytes;
  };
  for (const auto& thread : threads_) {
    if (thread->state == State::kParked && std::ranges::any_of(thread->watches, overlaps)) {
      wake(*thread, WakeReason::kEvent, thread->not_before);
    }
  }
}

void ThreadTable::wake_spinners(const kernel::Process* owner, Time at) {
  for (const auto& thread : threads_) {
    if (thread->state != State::kParked || thread->own_memory.empty()) continue;
    if (owner != nullptr && owner != thread->process.get()) continue;
    if (thread->process->read_watched(thread->watches) != thread->own_memory) {
      wake(*thread, WakeReason::kEvent, at);
    }
  }
}

void ThreadTable::wake_for_dma(const kernel::Process& owner) {
  for (const auto& thread : threads_) {
    if (thread->wait.on_dma && thread->process.get() == &owner)
      wake(*thread, WakeReason::kEvent, now());
  }
  wake_spinners(&owner, now());
}

void ThreadTable::sort_by_ticket(std::vector<Thread*>& threads) {
  std::ranges::sort(threads, {}, &Thread::ticket);
}

std::string describe(const Thread& thread) {
  const Task task = Task::look_up(thread.pid, thread.tid);
  if (task.state == Task::State::kStopped) return "is stopped by a signal";
  if (task.state == Task::State::kInDebugger) return "is stopped in a debugger";
  const std::string_view what = text_of(thread.wait.what);
  const bool waits = thread.state == State::kParked || thread.state == State::kRunning;
  if (thread.state == State::kHeld) return "waits for a driver to release a file";
  if (thread.state == State::kOutside && task.state == Task::State::kAsleep) {
    return fmt::format("waits in {}, outside lockstep", Sleep::of(task).call);
  }
  if (waits && !what.empty() && (thread.state == State::kParked || thread.wait.again)) {
    const bool lasts = thread.due != kNever && thread.watches.empty();
    return fmt::format("waits in {}{}", what,
                       lasts ? fmt::format(", until {:.3f} us", to_ns(thread.due) / 1e3) : "");
  }
  return thread.state == State::kRunning ? "is computing" : "is ready to run";
}

}  // namespace hblsim::host
