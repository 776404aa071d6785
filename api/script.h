#pragma once

#include <exception>
#include <functional>
#include <semaphore>
#include <thread>

#include "sim/core/event_loop.h"

namespace hblsim::api {

// The loop of an instance, whose clock belongs to the API's caller.
class SteppedLoop final : public EventLoop {
 public:
  void run(Time end, StopAt stop, Coupling coupling) override {
    if (coupling == Coupling::kRunAhead) return wait_until_quiet();
    EventLoop::run(end, stop, coupling);
  }

  // As a player sees it.
  Time next_activity() override { return busy_elsewhere ? now() : first_event(); }
  using EventLoop::first_event;

  // What a player does in place of running the loop itself.
  std::function<void()> wait_until_quiet;
  bool busy_elsewhere = false;  // the caller's own cards are
};

// Runs `script`, which expects to own the clock, a step at a time. It has a thread for the sake of
// its stack, but never runs beside its caller.
class Script {
 public:
  Script(SteppedLoop& loop, std::function<void()> script);
  ~Script();

  // Goes on until the script waits for the cards, or ends. Throws what the script throws.
  void step();
  bool ended() const { return ended_; }
  // Whether this is the script's own thread, which may pause() until the next step.
  bool is_running() const { return std::this_thread::get_id() == thread_.get_id(); }
  void pause();

 private:
  struct Cancelled {};

  void await_turn();

  std::binary_semaphore scripts_turn_{0};
  std::binary_semaphore callers_turn_{0};
  bool cancelled_ = false;
  bool ended_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace hblsim::api
