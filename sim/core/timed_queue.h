#pragma once

#include <functional>
#include <utility>

#include "sim/core/fifo.h"
#include "sim/core/timed_event.h"

namespace hblsim {

// Hands each item to `deliver` at its time, in order of time; equal times keep their order.
// Pushing is cheapest when times seldom go backwards.
template <class T>
class TimedQueue {
 public:
  explicit TimedQueue(std::function<void(T&&)> deliver)
      : deliver_(std::move(deliver)), event_([this] { drain(); }) {}

  void push(const T& item, Time at) { push(T(item), at); }
  void push(T&& item, Time at) {
    items_.emplace(at, std::move(item));
    for (std::size_t i = items_.size() - 1; i > 0 && items_[i - 1].at > at; --i) {
      std::swap(items_[i - 1], items_[i]);
    }
    if (!draining_) event_.schedule_by(at);
  }

  // As push(), but never ahead of an item pushed before.
  void push_in_order(T item, Time at) {
    push(std::move(item), items_.empty() ? at : std::max(at, items_.back().at));
  }

  // Delivers everything now, early.
  void flush() {
    while (!items_.empty()) deliver_(items_.pop().item);
  }

  void clear() { items_.clear(); }

  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }

 private:
  struct Entry {
    Time at;
    T item;
  };

  void drain() {
    const Time present = now();
    draining_ = true;
    while (!items_.empty() && items_.front().at <= present) deliver_(items_.pop().item);
    draining_ = false;
    if (!items_.empty()) event_.schedule_by(items_.front().at);
  }

  std::function<void(T&&)> deliver_;
  Fifo<Entry> items_;
  TimedEvent event_;
  bool draining_ = false;
};

}  // namespace hblsim
