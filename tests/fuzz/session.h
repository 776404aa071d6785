#pragma once

#include <array>
#include <memory>

#include "tests/fuzz/end.h"

namespace hblsim::fuzz {

// One input's stay in a world: two connected programs, and a bounded stretch of simulated time.
class Session {
 public:
  Session(World& its_world, Choices& choices);

  End& choose_end() { return *ends_.at(choices_.below(2)); }
  End& peer_of(const End& end) { return *ends_.at(1 - end.place.card); }

  // Does nothing once the session's time is used up.
  void wait(Time span);
  // Something that a program does with its rings and registers, or a wait.
  void use_queues();
  // A request to a driver, which may have mistakes in it.
  void call_driver();
  // Ends the programs, and throws if the drivers do not let them go.
  void finish();

  World& world;

 private:
  Choices& choices_;
  std::array<std::unique_ptr<End>, 2> ends_;
  Time left_ = std::chrono::microseconds(200);
};

}  // namespace hblsim::fuzz
