#include "sim/core/event_loop.h"

#include <algorithm>
#include <utility>

#include "sim/core/timed_event.h"

namespace hblsim {
namespace {

using enum EventLoop::Coupling;

constinit thread_local EventLoop* current_loop = nullptr;

}  // namespace

constinit thread_local Time detail::firing_at = kNever;

EventLoop::Scope::Scope(EventLoop& loop)
    : previous_(std::exchange(current_loop, &loop)),
      previous_firing_at_(std::exchange(detail::firing_at, kNever)) {}

EventLoop::Scope::~Scope() {
  current_loop = previous_;
  detail::firing_at = previous_firing_at_;
}

EventLoop& EventLoop::current() {
  if (current_loop == nullptr) [[unlikely]] {
    current_loop = &systemc();
  }
  return *current_loop;
}

Time EventLoop::next_activity() { return first_event(); }

void EventLoop::run(Time end, StopAt stop, Coupling /*coupling*/) {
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
  const Time present = now();
  if (event.entry_ != nullptr) event.entry_->event = nullptr;
  event.due_ = at;
  sequence_ += 2;
  event.entry_ = &wheel_.add(std::max(at, present), event, sequence_ - (at <= present ? 1 : 0));
  if (!firing_ && event.entry_->at < first_event_) {
    first_event_ = event.entry_->at;
    first_event_changed();
  }
}

void EventLoop::cancel(TimedEvent& event) {
  event.due_ = kNever;
  TimingWheel::Entry* const entry = std::exchange(event.entry_, nullptr);
  if (entry == nullptr) return;
  entry->event = nullptr;
  if (firing_ || entry->at != first_event_) return;
  first_event_ = wheel_.earliest();
  first_event_changed();
}

void EventLoop::fire_until(Time horizon) {
  const Scope scope(*this);
  firing_ = true;
  // An action may have thrown, and left `first_event_` behind.
  if ((first_event_ = wheel_.earliest()) <= now()) {
    wheel_.turn_to(first_event_);
    detail::firing_at = now();
    fire_delta(delta_ends_ != 0 ? delta_ends_ : sequence_);
  }
  while ((first_event_ = wheel_.earliest()) < horizon && !paused_) {
    wheel_.turn_to(detail::firing_at = reached_ = first_event_);
    fire_delta(sequence_);
  }
  delta_ends_ = paused_ && first_event_ <= now() ? sequence_ : 0;
  firing_ = false;
}

// The events that waited for this time make one delta cycle, and those scheduled during one the
// next.
inline void EventLoop::fire_delta(std::uint64_t last_sequence) {
  const TimingWheel::Entry* next = wheel_.due();
  const std::uint64_t kind = next != nullptr ? next->sequence % 2 : 0;
  for (; next != nullptr && next->sequence <= last_sequence && next->sequence % 2 == kind;
       next = wheel_.due()) {
    fire(wheel_.pop());
  }
}

inline void EventLoop::fire(TimingWheel::Entry& entry) {
  // A watcher may cancel the event, or schedule it anew.
  if (entry.event->of_model_) model_.tell_watchers();
  TimedEvent* const event = entry.event;
  wheel_.recycle(entry);
  if (event == nullptr) return;
  if (event->of_model_) model_.enter(detail::firing_at);
  ++fired_;
  event->entry_ = nullptr;
  event->due_ = kNever;
  event->action_();
  model_.leave();
}

TimedEvent::TimedEvent(std::function<void()> action)
    : loop_(EventLoop::current()), of_model_(!loop_.model_.sealed_), action_(std::move(action)) {}

TimedEvent::~TimedEvent() {
  if (entry_ != nullptr) cancel();
}

Time detail::time_of_current_loop() { return EventLoop::current().now(); }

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
