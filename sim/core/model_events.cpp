#include "sim/core/model_events.h"

#include <utility>

#include "sim/core/event_loop.h"

namespace hblsim {

ModelEvents& ModelEvents::current() { return EventLoop::current().model_; }

ModelEvents::Watcher::Watcher(std::function<void()> before_event)
    : events_(current()), before_event_(std::move(before_event)) {
  events_.watchers_.push_back(&before_event_);
}

ModelEvents::Watcher::~Watcher() { std::erase(events_.watchers_, &before_event_); }

void ModelEvents::seal() { current().sealed_ = true; }

std::uint32_t ModelEvents::fired_now() {
  return current().last_fired_ == now() ? current().fired_then_ : 0;
}

bool ModelEvents::inside() { return current().inside_; }

}  // namespace hblsim
