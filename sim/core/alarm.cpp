#include "sim/core/alarm.h"

#include <algorithm>
#include <systemc>
#include <utility>
#include <vector>

namespace hblsim {
namespace {

std::uint64_t rings = 0;
std::uint64_t settings = 0;
bool paused = false;

struct {
  bool sealed = false;
  bool ringing = false;
  Time last_ring = kNever;
  std::uint32_t rings_then = 0;
  std::vector<const std::function<void()>*> watchers;
} model;

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

}  // namespace

Time now() { return Time{sc_core::sc_get_curr_simcontext()->time_stamp().value()}; }

// SystemC cannot delete a process, so those of destroyed alarms wait here for new owners.
struct Alarm::Process {
  static std::vector<std::unique_ptr<Process>>& spares() {
    // Never destroyed: the kernel may be gone by the time statics are.
    static auto* const list = new std::vector<std::unique_ptr<Process>>;
    return *list;
  }

  template <class Action>
  static void spawn(const sc_core::sc_event& event, Action action) {
    sc_core::sc_spawn_options options;
    options.spawn_method();
    options.dont_initialize();
    options.set_sensitivity(&event);
    sc_core::sc_spawn(action, nullptr, &options);
  }

  Process() {
    if (all_woken == nullptr) spawn(*(all_woken = new sc_core::sc_event), [] { ring_woken(); });
    spawn(event, [this] { wake(); });
  }

  // SystemC wakes simultaneous processes in an order that depends on all else in its queue, so the
  // last one to wake rings them all.
  void wake() {
    // The alarm may have been cancelled or set again since its event fired.
    if (owner != nullptr && owner->due_ <= now()) woken.emplace_back(setting, this);
    if (sc_core::sc_pending_activity_at_current_time()) return all_woken->notify();
    ring_woken();
  }

  static void ring_woken() {
    if (woken.size() > 1) std::ranges::sort(woken);
    for (const auto& [number, process] : woken) {
      if (process->setting == number) process->ring();
    }
    woken.clear();
  }

  void ring() const {
    const bool of_model = owner->of_model_;
    if (of_model) {
      const std::uint64_t number = setting;
      for (const auto* watcher : model.watchers) (*watcher)();
      if (setting != number) return;
      model.rings_then = ModelRings::at_present() + 1;
      model.last_ring = now();
    }
    ++rings;
    owner->due_ = kNever;
    model.ringing = of_model;
    owner->action_();
    model.ringing = false;
  }

  static inline sc_core::sc_event* all_woken = nullptr;  // never destroyed, like the spares
  static inline std::vector<std::pair<std::uint64_t, const Process*>> woken;

  sc_core::sc_event event;
  Alarm* owner = nullptr;
  std::uint64_t setting = 0;  // counts all alarms' settings; 0 once cancelled
};

Alarm::Alarm(std::function<void()> action) : action_(std::move(action)), of_model_(!model.sealed) {}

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
  process_->setting = ++settings;
  process_->event.notify(to_sc(std::max(at - now(), Time{0})));
}

void Alarm::cancel() {
  due_ = kNever;
  if (!process_) return;
  process_->setting = 0;
  process_->event.cancel();
}

std::uint64_t Alarm::total_rings() { return rings; }

ModelRings::Watcher::Watcher(std::function<void()> before_ring)
    : before_ring_(std::move(before_ring)) {
  model.watchers.push_back(&before_ring_);
}

ModelRings::Watcher::~Watcher() { std::erase(model.watchers, &before_ring_); }

void ModelRings::seal() { model.sealed = true; }

std::uint32_t ModelRings::at_present() { return model.last_ring == now() ? model.rings_then : 0; }

bool ModelRings::inside() { return model.ringing; }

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
  // The clock stays short of the deadline if the next event lies beyond it.
  paused = false;
  if (now() + Time{sc_core::sc_time_to_pending_activity().value()} > deadline) return false;
  sc_core::sc_start(to_sc(deadline - now()), sc_core::SC_EXIT_ON_STARVATION);
  return paused || !sc_core::sc_pending_activity();
}

void pause_simulation() {
  paused = true;
  sc_core::sc_pause();
}

}  // namespace hblsim
