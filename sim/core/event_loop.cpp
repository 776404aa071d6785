#include "sim/core/event_loop.h"

#include <algorithm>
#include <utility>

#include "sim/core/timed_event.h"

namespace hblsim {
namespace {

using enum EventLoop::Coupling;

constinit thread_local EventLoop* current_loop = nullptr;

}  // namespace

EventLoop::Scope::Scope(EventLoop& loop) : previous_(std::exchange(current_loop, &loop)) {}

EventLoop::Scope::~Scope() { current_loop = previous_; }

EventLoop& EventLoop::current() {
  if (current_loop == nullptr) [[unlikely]] {
    current_loop = &systemc();
  }
  return *current_loop;
}

Time EventLoop::next_activity() { return first_event(); }

void EventLoop::run(Time end, StopAt stop, Coupling /*coupling*/) {
  const Scope scope(*this);
  paused_ = false;
  fire_until(end);
  if (!paused_ && stop == StopAt::kEnd) reached_ = end;
}

bool EventLoop::run_until_idle(Time deadline, Coupling coupling) {
  const Time next = next_activity();
  if (next == kNever || next > deadline) return next == kNever;
  run(deadline, StopAt::kLastEvent, coupling);
  return paused_ || next_activity() == kNever;
}

void EventLoop::schedule(TimedEvent& event, Time at) {
  if (!event.slot_) {
    if (spare_slots_.empty()) spare_slots_.push_back(std::make_unique<Slot>());
    event.slot_ = std::move(spare_slots_.back());
    spare_slots_.pop_back();
    event.slot_->event = &event;
  }
  Slot& slot = *event.slot_;
  const Time present = now();
  event.due_ = at;
  slot.sequence = ++sequence_;
  // The newest entry loses every tie. Unlike push_heap, this never reads back what it has just
  // written, which would stall the CPU.
  const Time due = std::max(at, present);
  std::size_t place = heap_.size();
  heap_.emplace_back();
  for (; place > 0 && heap_[(place - 1) / 2].at > due; place = (place - 1) / 2) {
    heap_[place] = heap_[(place - 1) / 2];
  }
  heap_[place] = {due, sequence_, &slot, at <= present};
  if (!firing_ && place == 0) first_event_changed();
}

void EventLoop::cancel(TimedEvent& event) {
  event.due_ = kNever;
  if (!event.slot_) return;
  event.slot_->sequence = 0;
  if (!firing_ && !heap_.empty() && heap_.front().slot == event.slot_.get()) first_event_changed();
}

void EventLoop::pop() {
  std::ranges::pop_heap(heap_, std::greater{});
  heap_.pop_back();
}

// Null if there is none.
inline const EventLoop::Entry* EventLoop::first() {
  while (!heap_.empty() && heap_.front().stale()) [[unlikely]] {
      pop();
    }
  return heap_.empty() ? nullptr : heap_.data();
}

Time EventLoop::first_event() {
  const Entry* const next = first();
  return next != nullptr ? next->at : kNever;
}

void EventLoop::fire_until(Time horizon) {
  firing_ = true;
  fire_delta(now(), delta_ends_ != 0 ? delta_ends_ : sequence_);
  while (!paused_ && first_event() < horizon) fire_delta(reached_ = heap_.front().at, sequence_);
  delta_ends_ = paused_ && first_event() <= now() ? sequence_ : 0;
  firing_ = false;
}

// The events that waited for this time make one delta cycle, and those scheduled during one the
// next.
void EventLoop::fire_delta(Time present, std::uint64_t last_sequence) {
  const Entry* next = first();
  const bool for_next_delta = next != nullptr && next->for_next_delta;
  for (; next != nullptr && next->at <= present && next->sequence <= last_sequence &&
         next->for_next_delta == for_next_delta;
       next = first()) {
    const Slot& slot = *next->slot;
    pop();
    fire(slot, present);
  }
}

inline void EventLoop::fire(const Slot& slot, Time present) {
  if (slot.event->of_model_) {
    // A watcher may cancel the event, or schedule it anew.
    const std::uint64_t sequence = slot.sequence;
    model_.tell_watchers();
    if (slot.sequence != sequence) return;
    model_.enter(present);
  }
  ++fired_;
  slot.event->due_ = kNever;
  slot.event->action_();
  model_.leave();
}

TimedEvent::TimedEvent(std::function<void()> action)
    : loop_(EventLoop::current()), action_(std::move(action)), of_model_(!loop_.model_.sealed_) {}

TimedEvent::~TimedEvent() {
  if (!slot_) return;
  cancel();
  loop_.spare_slots_.push_back(std::move(slot_));
}

Time now() { return EventLoop::current().now(); }

void simulate(Time span) {
  if (span == kNever) return EventLoop::current().run(kNever, StopAt::kLastEvent, kInStep);
  EventLoop::current().run(now() + span, StopAt::kEnd, kInStep);
}

bool simulate_until_idle(Time deadline) {
  return EventLoop::current().run_until_idle(deadline, kInStep);
}

void run_ahead(Time end, StopAt stop) { EventLoop::current().run(end, stop, kRunAhead); }

bool run_ahead_until_idle(Time deadline) {
  return EventLoop::current().run_until_idle(deadline, kRunAhead);
}

void pause_simulation() { EventLoop::current().pause(); }

}  // namespace hblsim
