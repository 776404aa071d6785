#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "driver_shim/host/baton.h"
#include "driver_shim/host/core_pin.h"
#include "driver_shim/host/files.h"
#include "driver_shim/host/host.h"
#include "driver_shim/host/model_clock.h"
#include "driver_shim/host/surroundings.h"
#include "driver_shim/host/thread_table.h"

namespace hblsim::host {

// Runs one thread at a time while the model is frozen, and the model while all threads are parked.
//
// Every decision that affects a result depends on simulated time alone. What wall time sets off (a
// census, a test of whether a descriptor is ready) changes nothing unless it finds something, and
// the run is then marked as not reproducible.
class Scheduler {
 public:
  // `attend` is called every few milliseconds of any wait, and must not touch the scheduler's
  // state.
  Scheduler(kernel::System& system, const Params& params, Log& log, channel::Channel& channel,
            pid_t keeper, Cpu cpu, const std::function<void()>& attend);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // Gives a turn, runs the model a little, or waits a few milliseconds; never past `limit`.
  // Returns false at a standstill, when nothing in the run can move by itself.
  bool step(Time limit);
  // The caller has signalled programs, or they have ended: the next step takes that in.
  void expect_changes() { settle_wanted_ = true; }

  // The run is ending: simulated time no longer waits for anything outside.
  void hurry() { paced_ = false; }

  bool has_threads() const { return !table_.threads().empty(); }
  bool releasing() const { return releases_ > 0; }
  bool settled() const { return !settle_wanted_; }
  // Whether a program has sent another a signal.
  bool saw_signals() const { return saw_signals_; }
  bool stopped_in_debugger() const;
  // Grows with all that a person would call progress.
  std::uint64_t progress() const { return progress_; }
  std::vector<std::string> describe() const;

  void add_flaw(const std::string& reason);
  Result result() const;

 private:
  // scheduler.cpp
  void serve(Thread& thread);
  bool run_turn(Thread& thread);
  void post_stores(Thread& thread, const kernel::CallStack& stack = {});
  bool take_notice(Thread& thread);
  bool retest_if_due(Time next);
  bool retest(bool by_wall_time);
  bool give_up_connects();
  bool awaits_outside() const;
  void run_model(Time limit);
  bool advance(Time next, Time limit);
  bool keep_pace(Time next);

  // arrivals.cpp
  void settle(bool expected);
  bool admit(bool expected);
  void set_epochs();
  void look_around();
  void release_closed(Thread* closer);
  void finish_release(Thread* closer);
  bool releasing_orphans() const;

  // requests.cpp: each gives whether the thread goes on at once.
  bool execute(Thread& thread);
  bool call_driver(Thread& thread);
  channel::Reply open(Thread& thread);
  channel::Reply call_file(Thread& thread);
  std::int64_t use_timer(Thread& thread);
  bool leave(Thread& thread);

  kernel::System& system_;
  const Params& params_;
  Log& log_;
  channel::Channel& channel_;
  pid_t keeper_;
  ModelClock model_;
  CorePin pin_;
  Baton baton_;
  Files files_;
  ThreadTable table_;
  Surroundings surroundings_;
  // Expires with the scheduler, for callbacks that the kernel may keep.
  std::shared_ptr<Scheduler*> self_ = std::make_shared<Scheduler*>(this);

  bool settle_wanted_ = false;
  bool saw_signals_ = false;
  bool signal_sent_ = false;  // since the last settling
  bool paced_ = true;
  bool ever_joined_ = false;
  std::vector<std::shared_ptr<kernel::File>> released_;  // kept until no release is under way
  unsigned releases_ = 0;
  std::uint64_t moves_ = 0;  // turns that did something, and runs of the model
  std::uint64_t progress_ = 0;
  std::uint64_t traps_ = 0;

  bool retest_wanted_ = false;
  Time retested_at_{0};

  WallClock::time_point next_look_{};
  WallClock::time_point paced_at_{};
  Time pace_limit_{0};

  std::vector<std::string> flaws_;
};

}  // namespace hblsim::host
