// The event loop under SystemC's kernel. One SC_METHOD fires all its events, because SystemC would
// wake processes of their own in an order that depends on all else in its queue.
#include "sim/core/systemc_loop.h"

#include <optional>
#include <systemc>
#include <utility>

#include "sim/core/event_loop.h"

namespace hblsim {
namespace {

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

class SystemcLoop final : public EventLoop {
 public:
  Time next_activity() override {
    if (!sc_core::sc_pending_activity()) return kNever;
    return now() + Time{sc_core::sc_time_to_pending_activity().value()};
  }

  void run(Time end, StopAt stop, Coupling coupling) override {
    paused_ = false;
    if (coupling == Coupling::kRunAhead) horizon_ = end;
    sc_core::sc_start(to_sc(end - now()), stop == StopAt::kEnd ? sc_core::SC_RUN_TO_TIME
                                                               : sc_core::SC_EXIT_ON_STARVATION);
    horizon_ = Time{0};
    const Time lead = std::exchange(reached_, Time{0}) - kernel_time();
    if (lead > Time{0}) sc_core::sc_start(to_sc(lead));
  }

  void pause() override {
    EventLoop::pause();
    sc_core::sc_pause();
  }

  bool runs_ahead() const { return horizon_ != Time{0}; }

 private:
  Time kernel_time() const override {
    return Time{sc_core::sc_get_curr_simcontext()->time_stamp().value()};
  }

  void first_event_changed() override {
    if (!due_) spawn();
    due_->cancel();
    if (const Time at = first_event(); at != kNever) due_->notify(to_sc(at - kernel_time()));
  }

  // Only on first use, so that asking the time adds nothing to a platform.
  void spawn() {
    sc_core::sc_spawn_options options;
    options.spawn_method();
    options.dont_initialize();
    options.set_sensitivity(&due_.emplace());
    const auto fire = [this] {
      fire_until(horizon_);
      first_event_changed();
    };
    sc_core::sc_spawn(fire, nullptr, &options);
  }

  std::optional<sc_core::sc_event> due_;
  Time horizon_{0};  // events run ahead of the kernel only short of it
};

}  // namespace

bool in_step_with_systemc() {
  const auto* loop = dynamic_cast<const SystemcLoop*>(&EventLoop::current());
  return loop != nullptr && !loop->runs_ahead();
}

// Never destroyed: the kernel may be gone by the time statics are.
EventLoop& EventLoop::systemc() {
  static auto* const only = new SystemcLoop;
  return *only;
}

}  // namespace hblsim
