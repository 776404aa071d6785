#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver_shim/host/process.h"
#include "driver_shim/host/tasks.h"
#include "driver_shim/host/thread.h"

namespace hblsim::host {

// The threads in lockstep: who they are, what each waits for, and which runs next.
class ThreadTable {
 public:
  ThreadTable(Process::Services services, const std::function<void()>& on_wake);
  ~ThreadTable();
  ThreadTable(const ThreadTable&) = delete;
  ThreadTable& operator=(const ThreadTable&) = delete;

  const std::vector<std::shared_ptr<Thread>>& threads() const { return threads_; }
  std::vector<pid_t> pids() const;
  Thread* find(pid_t tid) const;

  // The slots that ask to join and have no thread here, in an order that every run shares.
  std::vector<channel::Slot*> newcomers(pid_t first_pid) const;
  Thread& add(channel::Slot& slot);
  // Whether `tasks` lacks a thread or process that is here.
  bool any_dead(const std::vector<Task>& tasks) const;
  // Drops those; and, if `execs_are_done`, the images that exec has replaced.
  bool remove_dead(const std::vector<Task>& tasks, bool execs_are_done);

  // Clears Thread::stopped where it no longer holds, and gives whether it did so. Sets it only if
  // `signal_sent`: a stop from outside freezes the run instead, and so changes no result.
  bool update_stops(const std::vector<Task>& tasks, bool signal_sent);

  // The thread with the earliest `due`; null if none has one.
  Thread* first() const;
  // Puts it behind the others that are due at its own clock's time.
  void enqueue(Thread& thread, Thread::State state);
  // Begins the wait that its slot asks for.
  // A poller of indices or registers stays parked for `least_poll` at least.
  void park(Thread& thread, Time least_poll);

  // Of the waits whose deadlines have no model time yet; see ProgramClock.
  channel::Moment first_distant_deadline() const;
  void update_distant_deadlines();

  // These end waits, at `at` or at the waiter's own clock, whichever is later.
  void wake(Thread& thread, channel::WakeReason why, Time at);
  unsigned wake_key(const Thread& waker, channel::Key key, std::uint64_t most);
  void wake_io();
  void wake_watchers(channel::Watch::Space space, std::uint64_t address, std::uint64_t bytes);
  // Wakes the spinners whose memory has changed: those of `owner`, or all.
  void wake_spinners(const kernel::Process* owner, Time at);
  void wake_for_dma(const kernel::Process& owner);

  // Parked threads that `wanted` picks, in the order in which they began to wait.
  template <class Predicate>
  std::vector<Thread*> parked(Predicate wanted) const {
    std::vector<Thread*> found;
    for (const auto& thread : threads_) {
      if (thread->state == Thread::State::kParked && wanted(*thread)) found.push_back(thread.get());
    }
    sort_by_ticket(found);
    return found;
  }

 private:
  static void sort_by_ticket(std::vector<Thread*>& threads);
  void end_process(std::uint32_t image);
  void remove_gone();
  void set_due(Thread& thread) const;

  Process::Services services_;
  std::function<void()> on_wake_;
  std::vector<std::shared_ptr<Thread>> threads_;
  std::map<std::uint32_t, std::shared_ptr<Process>> processes_;  // by image
  std::map<std::uint32_t, unsigned> images_of_rank_;
  std::uint32_t threads_so_far_ = 0;
  std::uint64_t tickets_ = 0;
};

// What a thread is doing, in words.
std::string describe(const Thread& thread);

}  // namespace hblsim::host
