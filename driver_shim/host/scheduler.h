#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver_shim/host/connect_gate.h"
#include "driver_shim/host/core_pin.h"
#include "driver_shim/host/pacer.h"
#include "driver_shim/host/requests.h"

namespace hblsim::host {

// Runs one thread at a time while the model is frozen, and the model while all threads are parked.
//
// Every decision that affects a result depends on simulated time alone. Checks that run on a
// wall-clock timer must not change the simulation; if one has to, the run is not reproducible.
class Scheduler {
 public:
  // `while_waiting` is called every few milliseconds of any wait, and must not step the scheduler.
  Scheduler(kernel::System& system, const Params& params, Log& log, channel::Channel& channel,
            pid_t reaper, const Launch& launch, const std::function<void()>& while_waiting);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // Runs a thread, runs the model a little, or waits a few milliseconds; never past `limit`.
  // Returns false when nothing in the run can move by itself.
  bool step(Time limit);
  // The caller has signalled programs, or they have ended: the next step takes that in.
  void expect_changes() { membership_.expect_changes(); }

  // The run is ending: simulated time no longer waits for anything outside.
  void stop_pacing() { paced_ = false; }

  bool has_threads() const { return !run_.table.threads().empty(); }
  bool releasing() const { return releases_.under_way(); }
  bool in_sync() const { return !membership_.changes_expected(); }
  // Whether a program has sent another a signal.
  bool saw_signals() const { return membership_.saw_signals(); }
  bool stopped_in_debugger() const;
  std::uint64_t progress() const { return run_.progress; }
  std::chrono::seconds skipped() const { return std::chrono::seconds{run_.clock.skipped_s()}; }
  std::vector<std::string> describe() const;

  Reproducibility& reproducibility() { return run_.reproducibility; }
  Result result() const;

 private:
  // What a step does. The first that applies is taken.
  enum class State : std::uint8_t {
    kResyncing,        // threads may have joined, come back, been signalled or died
    kRunningThread,    // a thread is due
    kRetesting,        // waiters test their conditions again
    kRefusingConnect,  // a connect waits for a listener that cannot come
    kEmpty,            // no thread is in lockstep
    kApproaching,      // a distant deadline comes next
    kSkipping,         // the same, and nothing can happen until then
    kStalled,          // only something outside the run can cause anything
    kPacing,           // the model runs, no faster than wall time
    kRunningModel,
  };
  struct Plan {
    State state;
    Thread* thread = nullptr;  // the first that is due
    Time thread_due = kNever;
    Time next = kNever;  // when a thread or the model next has work
  };
  Plan plan(Time limit) const;
  bool awaits_outside() const;
  channel::Moment first_distant_deadline() const;

  void run_thread(Thread& thread);
  bool run_time_slice(Thread& thread);
  void retest_waiters();
  bool retest(Cause cause);
  bool run_empty(Time next, Time limit);
  bool await_outside();
  bool keep_pace(Time next);
  void run_model(Time limit);

  RunState run_;
  const std::function<void(const CpuSlice&)>& on_slice_;
  CorePin pin_;
  FileReleases releases_{run_};
  Membership membership_{run_, releases_, pin_};
  RequestServer requests_{run_, membership_, releases_};
  ConnectGate gate_{run_, membership_};
  Pacer pacer_;
  bool paced_ = true;
  Time retested_at_{0};
};

}  // namespace hblsim::host
