#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "sim/core/time.h"

namespace hblsim {

// Where the current loop stands among the model's own events, for tools that act between two of
// them, such as a replay.
class ModelEvents {
 public:
  // Calls `before_event` ahead of each, for as long as it lives.
  class Watcher {
   public:
    explicit Watcher(std::function<void()> before_event);
    ~Watcher();
    Watcher(const Watcher&) = delete;
    Watcher& operator=(const Watcher&) = delete;

   private:
    ModelEvents& events_;
    std::function<void()> before_event_;
  };

  // The events made so far are the model's, and later ones are not.
  static void seal();
  // How many have begun to fire at the present time.
  static std::uint32_t fired_now();
  static bool inside();

 private:
  friend class EventLoop;
  friend class TimedEvent;

  static ModelEvents& current();

  void tell_watchers() const {
    for (const auto* watcher : watchers_) (*watcher)();
  }
  void enter(Time present) {
    fired_then_ = last_fired_ == present ? fired_then_ + 1 : 1;
    last_fired_ = present;
    inside_ = true;
  }
  void leave() { inside_ = false; }

  bool sealed_ = false;
  bool inside_ = false;
  Time last_fired_ = kNever;
  std::uint32_t fired_then_ = 0;
  std::vector<const std::function<void()>*> watchers_;
};

}  // namespace hblsim
