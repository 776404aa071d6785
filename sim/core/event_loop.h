// The event core: all that is scheduled, and the clock. It needs no SystemC.
#pragma once

#include <cstdint>

#include "sim/core/model_events.h"
#include "sim/core/run_ahead.h"
#include "sim/core/time.h"
#include "sim/core/timing_wheel.h"

namespace hblsim {

// Fires events by time, and then in the order in which they were scheduled, so one that only looks
// on cannot change the order of the others.
//
// Each thread has a current loop, which now(), simulate() and new events use. That is the one under
// SystemC's kernel (systemc_loop.cpp), unless a Scope has chosen another. Any other runs by itself,
// with no elaboration, and a process may have many.
class EventLoop {
 public:
  class Scope {
   public:
    explicit Scope(EventLoop& loop);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    EventLoop* previous_;
    Time previous_firing_at_;
  };

  // Whether SystemC's clock and processes keep step with the events, or catch up at the end.
  enum class Coupling : bool { kInStep, kRunAhead };

  static EventLoop& current();

  EventLoop() = default;
  virtual ~EventLoop() = default;
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  Time now() const { return reached_ != Time{0} ? reached_ : kernel_time(); }
  // kNever if nothing is left to do.
  virtual Time next_activity();

  // Fires the events before `end`, or one delta cycle if `end` is now.
  virtual void run(Time end, StopAt stop, Coupling coupling);
  // Makes run() return once the present delta cycle ends.
  virtual void pause() { paused_ = true; }
  // The clock stops at the last event. False if `deadline` came first.
  bool run_until_idle(Time deadline, Coupling coupling);

  // Events so far: the simulator's own cost.
  std::uint64_t fired() const { return fired_; }

 protected:
  virtual Time kernel_time() const { return Time{0}; }
  // The first event has changed, other than from within fire_until().
  virtual void first_event_changed() {}

  Time first_event() { return firing_ ? wheel_.earliest() : first_event_; }
  // Fires the present delta cycle, then the events before `horizon`, moving the clock to each.
  void fire_until(Time horizon);

  Time reached_{0};  // the clock, if it has left the kernel's behind
  bool paused_ = false;

 private:
  friend class TimedEvent;
  friend class ModelEvents;

  static EventLoop& systemc();

  void schedule(TimedEvent& event, Time at);
  void cancel(TimedEvent& event);
  void fire_delta(std::uint64_t last_sequence);
  void fire(TimingWheel::Entry& entry);

  TimingWheel wheel_;
  Time first_event_ = kNever;  // kept only while none is firing
  // Odd. An event that is scheduled for the next delta cycle gets the even number below.
  std::uint64_t sequence_ = 1;
  std::uint64_t delta_ends_ = 0;  // the last sequence of a delta cycle that a pause has put off
  std::uint64_t fired_ = 0;
  bool firing_ = false;
  ModelEvents model_;
};

// Runs the simulation for `span`, or until nothing is left to do.
void simulate(Time span = kNever);

// As simulate(), but the clock stops at the last event. False if `deadline` came first.
bool simulate_until_idle(Time deadline);

// Makes simulate() return once the current delta cycle ends. It may be called again later.
void pause_simulation();

}  // namespace hblsim
