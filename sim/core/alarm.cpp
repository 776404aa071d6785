#include "sim/core/alarm.h"

#include <algorithm>
#include <systemc>
#include <tuple>
#include <utility>
#include <vector>

#include "sim/core/run_ahead.h"

namespace hblsim {
namespace {

std::uint64_t rings = 0;
std::uint64_t settings = 0;
bool paused = false;

// Both are zero outside run_ahead().
Time ahead{0};    // now(), once that has left SystemC's clock behind
Time horizon{0};  // alarms run ahead only short of it

struct {
  bool sealed = false;
  bool ringing = false;
  Time last_ring = kNever;
  std::uint32_t rings_then = 0;
  std::vector<const std::function<void()>*> watchers;
} model;

sc_core::sc_time to_sc(Time span) { return sc_core::sc_time::from_value(span.count()); }

Time kernel_time() { return Time{sc_core::sc_get_curr_simcontext()->time_stamp().value()}; }

template <class Run>
bool until_idle(Time deadline, const Run& run) {
  if (!sc_core::sc_pending_activity()) return true;
  // The clock stays short of the deadline if the next event lies beyond it.
  if (now() + Time{sc_core::sc_time_to_pending_activity().value()} > deadline) return false;
  paused = false;
  run();
  return paused || !sc_core::sc_pending_activity();
}

}  // namespace

Time now() { return ahead != Time{0} ? ahead : kernel_time(); }

// An alarm's place in the agenda. Old entries may still point at it, so it outlives its owner.
struct Alarm::Process {
  struct Entry {
    Time at;
    std::uint64_t setting;
    Process* process;
    bool for_next_delta;

    bool stands() const { return process->setting == setting; }
    bool operator>(const Entry& other) const {
      return std::tie(at, setting) > std::tie(other.at, other.setting);
    }
  };

  // The alarms that are set, and the one SC_METHOD that rings them. SystemC would wake processes of
  // their own in an order that depends on all else in its queue.
  class Agenda {
   public:
    Agenda() {
      sc_core::sc_spawn_options options;
      options.spawn_method();
      options.dont_initialize();
      options.set_sensitivity(&event_);
      sc_core::sc_spawn([this] { serve(); }, nullptr, &options);
    }

    void add(Process& process, Time at) {
      const Time present = now();
      process.setting = ++settings;
      heap_.push_back({std::max(at, present), process.setting, &process, at <= present});
      std::ranges::push_heap(heap_, std::greater{});
      if (!serving_ && heap_.front().process == &process) notify();
    }

    void remove(Process& process) {
      const bool was_first = !heap_.empty() && heap_.front().process == &process;
      process.setting = 0;
      if (serving_ || !was_first) return;
      event_.cancel();
      notify();
    }

    std::vector<std::unique_ptr<Process>> spares;

   private:
    // Null if there is none.
    const Entry* first() {
      if (!heap_.empty() && !heap_.front().stands()) [[unlikely]]
        drop_stale();
      return heap_.empty() ? nullptr : heap_.data();
    }

    void drop_stale() {
      while (!heap_.empty() && !heap_.front().stands()) pop();
    }

    void pop() {
      std::ranges::pop_heap(heap_, std::greater{});
      heap_.pop_back();
    }

    void notify() {
      if (const Entry* next = first()) event_.notify(to_sc(next->at - kernel_time()));
    }

    void serve() {
      serving_ = true;
      ring_delta(now(), delta_ends_ != 0 ? delta_ends_ : settings);
      for (const Entry* next = first(); next != nullptr && !paused && next->at < horizon;
           next = first()) {
        ring_delta(ahead = next->at, settings);
      }
      delta_ends_ = first() != nullptr && first()->at <= now() && paused ? settings : 0;
      serving_ = false;
      event_.cancel();
      notify();
    }

    // Those that waited for this time make one delta cycle, and those set during one the next.
    void ring_delta(Time present, std::uint64_t last_setting) {
      const Entry* next = first();
      const bool for_next_delta = next != nullptr && next->for_next_delta;
      for (; next != nullptr && next->at <= present && next->setting <= last_setting &&
             next->for_next_delta == for_next_delta;
           next = first()) {
        const Process& process = *next->process;
        pop();
        process.ring(present);
      }
    }

    sc_core::sc_event event_;
    std::vector<Entry> heap_;
    bool serving_ = false;
    std::uint64_t delta_ends_ = 0;  // the last setting of a delta cycle that a pause has put off
  };

  // Never destroyed: the kernel may be gone by the time statics are.
  static Agenda& agenda() {
    static auto* const only = new Agenda;
    return *only;
  }

  void ring(Time present) const {
    const bool of_model = owner->of_model_;
    if (of_model) {
      const std::uint64_t number = setting;
      for (const auto* watcher : model.watchers) (*watcher)();
      if (setting != number) return;
      model.rings_then = model.last_ring == present ? model.rings_then + 1 : 1;
      model.last_ring = present;
    }
    ++rings;
    owner->due_ = kNever;
    model.ringing = of_model;
    owner->action_();
    model.ringing = false;
  }

  Alarm* owner = nullptr;
  std::uint64_t setting = 0;  // counts all alarms' settings; 0 once cancelled
};

Alarm::Alarm(std::function<void()> action) : action_(std::move(action)), of_model_(!model.sealed) {}

Alarm::~Alarm() {
  if (!process_) return;
  cancel();
  process_->owner = nullptr;
  Process::agenda().spares.push_back(std::move(process_));
}

void Alarm::set(Time at) {
  Process::Agenda& agenda = Process::agenda();
  if (!process_) {
    if (agenda.spares.empty()) agenda.spares.push_back(std::make_unique<Process>());
    process_ = std::move(agenda.spares.back());
    agenda.spares.pop_back();
    process_->owner = this;
  }
  due_ = at;
  agenda.add(*process_, at);
}

void Alarm::cancel() {
  due_ = kNever;
  if (process_) Process::agenda().remove(*process_);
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
  return until_idle(deadline, [&] {
    sc_core::sc_start(to_sc(deadline - now()), sc_core::SC_EXIT_ON_STARVATION);
  });
}

bool run_ahead_until_idle(Time deadline) {
  return until_idle(deadline, [&] { run_ahead(deadline, StopAt::kLastAlarm); });
}

void run_ahead(Time end, StopAt stop) {
  paused = false;
  horizon = end;
  sc_core::sc_start(to_sc(end - now()), stop == StopAt::kEnd ? sc_core::SC_RUN_TO_TIME
                                                             : sc_core::SC_EXIT_ON_STARVATION);
  horizon = Time{0};
  const Time lead = std::exchange(ahead, Time{0}) - kernel_time();
  if (lead > Time{0}) sc_core::sc_start(to_sc(lead));
}

void pause_simulation() {
  paused = true;
  sc_core::sc_pause();
}

}  // namespace hblsim
