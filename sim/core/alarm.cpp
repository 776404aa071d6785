#include "sim/core/alarm.h"

#include <systemc>
#include <utility>
#include <vector>

namespace hblsim {
namespace {

std::uint64_t rings = 0;

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

}  // namespace

Time now() { return Time{sc_core::sc_time_stamp().value()}; }

// SystemC cannot delete a process, so those of destroyed alarms wait here for new owners.
struct Alarm::Process {
  static std::vector<std::unique_ptr<Process>>& spares() {
    // Never destroyed: the kernel may be gone by the time statics are.
    static auto* const list = new std::vector<std::unique_ptr<Process>>;
    return *list;
  }

  Process() {
    sc_core::sc_spawn_options options;
    options.spawn_method();
    options.dont_initialize();
    options.set_sensitivity(&event);
    sc_core::sc_spawn([this] { run(); }, nullptr, &options);
  }

  void run() const {
    // The alarm may have been cancelled or set again since its event fired.
    if (owner == nullptr || owner->due_ > now()) return;
    ++rings;
    owner->due_ = kNever;
    owner->action_();
  }

  sc_core::sc_event event;
  Alarm* owner = nullptr;
};

Alarm::Alarm(std::function<void()> action) : action_(std::move(action)) {}

Alarm::~Alarm() {
  if (!process_) return;
  cancel();
  process_->owner = nullptr;
  Process::spares().push_back(std::move(process_));
}

void Alarm::set(Time at) {
  if (!process_) {
    auto& spares = Process::spares();
    if (spares.empty()) spares.push_back(std::make_unique<Process>());
    process_ = std::move(spares.back());
    spares.pop_back();
    process_->owner = this;
  }
  due_ = at;
  process_->event.notify(to_sc(std::max(at - now(), Time{0})));
}

void Alarm::cancel() {
  due_ = kNever;
  if (process_) process_->event.cancel();
}

std::uint64_t Alarm::total_rings() { return rings; }

void simulate(Time span) {
  if (span == kNever) {
    sc_core::sc_start();
  } else {
    sc_core::sc_start(to_sc(span));
  }
}

bool simulate_until_idle(Time deadline) {
  if (!sc_core::sc_pending_activity()) return true;
  if (deadline == kNever) {
    sc_core::sc_start();
    return true;
  }
  sc_core::sc_start(to_sc(std::max(deadline - now(), Time{0})), sc_core::SC_EXIT_ON_STARVATION);
  return now() < deadline || !sc_core::sc_pending_activity();
}

void pause_simulation() { sc_core::sc_pause(); }

}  // namespace hblsim
