#include "sim/fabric/fault_injector.h"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>

#include "sim/card.h"
#include "sim/core/timed_queue.h"

namespace hblsim {
namespace {

using Kind = Fault::Kind;

constexpr Time kDefaultStall = std::chrono::microseconds(1);
constexpr Time kDefaultReorderDelay = std::chrono::microseconds(2);  // three of the largest frames

}  // namespace

// The end of a cable.
struct FaultInjector::Place {
  std::string name;
  std::function<void(bool up)> set_link;
};

// One fault's state. It counts the occurrences on all the ports that it covers.
class FaultInjector::Trigger {
 public:
  Trigger(Fault wanted, std::uint64_t seed, std::uint64_t index, Log& log)
      : fault(std::move(wanted)), log_(log) {
    std::seed_seq sequence{seed, seed >> 32, index};
    random_.seed(sequence);
    if (!fault.from_first_doorbell) begin(Time{0});
  }

  void begin(Time origin) {
    start_ = origin + fault.start;
    if (by_clock()) outage_.schedule_by(start_);
  }

  // A link goes down at its time, whether or not a frame is on it.
  bool by_clock() const { return fault.kind == Kind::kDown && !fault.rate && !fault.nth; }

  bool fires(const std::string& where, Time at) {
    if (at < start_ || by_clock()) return false;
    if (at >= burst_end_) {
      if (!drawn()) return false;
      const bool bursts =
          fault.kind != Kind::kReorder && fault.kind != Kind::kDown && fault.kind != Kind::kStall;
      if (bursts) burst_end_ = at + fault.length.value_or(Time{0});
    }
    count(where);
    return true;
  }

  void take_down(const Place& where, Time at) {
    link_changes_.push({&where, false}, at);
    if (fault.length) link_changes_.push({&where, true}, at + *fault.length);
  }

  const Fault fault;
  std::vector<const Place*> cables;  // that it covers
  std::uint64_t injections = 0;

 private:
  struct LinkChange {
    const Place* where;
    bool up;
  };

  bool drawn() {
    // The standard fixes the engine's output, but not that of its distributions.
    if (fault.rate) return static_cast<double>(random_() >> 11) * 0x1p-53 < *fault.rate;
    return ++occurrences_ == fault.nth.value_or(1);
  }

  void count(const std::string& where) {
    ++injections;
    log_.print(Topic::kFault, "{}: {}", where, fault.spec);
  }

  void take_all_down() {
    for (const Place* where : cables) {
      count(where->name);
      take_down(*where, now());
    }
  }

  Log& log_;
  std::mt19937_64 random_;
  Time start_ = kNever;
  Time burst_end_{0};
  std::uint64_t occurrences_ = 0;
  TimedEvent outage_{[this] { take_all_down(); }};
  TimedQueue<LinkChange> link_changes_{
      [](LinkChange change) { change.where->set_link(change.up); }};
};

class FaultInjector::FaultyCable : public FrameSink {
 public:
  FaultyCable(Place where, FrameSink& cable, std::vector<Trigger*> triggers)
      : where_(std::move(where)), cable_(cable), triggers_(std::move(triggers)) {
    for (Trigger* trigger : triggers_) trigger->cables.push_back(&where_);
  }

  void set_membership(std::uint64_t mac, bool member) override {
    cable_.set_membership(mac, member);
  }

  void receive(PacketPtr packet, Time at) override {
    // A pause lasts until it is lifted and is never repeated, so it must not be lost.
    if (packet->kind == PacketKind::kPause) return deliver(std::move(packet), at);

    const auto other = packet->is_request() ? Fault::Frames::kAcks : Fault::Frames::kRequests;
    bool lost = false;
    unsigned copies = 0;
    Time delay{0};
    for (Trigger* trigger : triggers_) {
      const Fault& fault = trigger->fault;
      if (fault.frames == other || !trigger->fires(where_.name, at)) continue;
      if (fault.kind == Kind::kDrop || fault.kind == Kind::kDown) lost = true;
      if (fault.kind == Kind::kDown) trigger->take_down(where_, at);
      if (fault.kind == Kind::kCorrupt) packet->corrupted = true;
      if (fault.kind == Kind::kDuplicate) ++copies;
      if (fault.kind == Kind::kReorder) delay += fault.length.value_or(kDefaultReorderDelay);
    }
    if (lost) return;
    for (; copies > 0; --copies) deliver(clone(*packet), at);
    if (delay == Time{0}) return deliver(std::move(packet), at);
    delayed_.push(std::move(packet), at + delay);
  }

 private:
  // The far end may count on times that never go backwards.
  void deliver(PacketPtr packet, Time at) {
    latest_ = std::max(latest_, at);
    cable_.receive(std::move(packet), latest_);
  }

  Place where_;
  FrameSink& cable_;
  std::vector<Trigger*> triggers_;
  Time latest_{0};
  TimedQueue<PacketPtr> delayed_{[this](PacketPtr packet) { deliver(std::move(packet), now()); }};
};

FaultInjector::FaultInjector(std::span<const Fault> faults, std::uint64_t seed, Log& log,
                             SetLink set_link)
    : set_link_(std::move(set_link)) {
  for (const Fault& fault : faults) {
    triggers_.push_back(std::make_unique<Trigger>(fault, seed, triggers_.size(), log));
  }
}

FaultInjector::~FaultInjector() = default;

std::vector<FaultInjector::Trigger*> FaultInjector::covering(
    PortId where, const std::function<bool(const Fault&)>& wanted) const {
  std::vector<Trigger*> found;
  for (const auto& trigger : triggers_) {
    if (trigger->fault.covers(where) && wanted(trigger->fault)) found.push_back(trigger.get());
  }
  return found;
}

FrameSink& FaultInjector::intercept(Place place, FrameSink& cable,
                                    const std::vector<Trigger*>& triggers) {
  if (triggers.empty()) return cable;
  return *cables_.emplace_back(std::make_unique<FaultyCable>(std::move(place), cable, triggers));
}

FrameSink& FaultInjector::intercept(PortId where, FrameSink& cable) {
  return intercept({to_string(where), [this, where](bool up) { set_link_(where, up); }}, cable,
                   covering(where, &Fault::on_link));
}

FrameSink& FaultInjector::intercept(std::string_view from, std::string_view to, unsigned number,
                                    FrameSink& cable, std::function<void(bool up)> set_link) {
  std::vector<Trigger*> triggers;
  for (const auto& trigger : triggers_) {
    // One end is enough to take a trunk down by the clock.
    if (trigger->fault.covers(from, to, number) && (from < to || !trigger->by_clock()))
      triggers.push_back(trigger.get());
  }
  return intercept({fmt::format("{}:{}:{}", from, to, number), std::move(set_link)}, cable,
                   triggers);
}

void FaultInjector::check_trunks() const {
  for (const auto& trigger : triggers_) {
    if (trigger->fault.switches.empty() || !trigger->cables.empty()) continue;
    throw std::invalid_argument(fmt::format(
        "fault '{}': the topology has no such cable between switches; `hblsim wiring` lists them",
        trigger->fault.spec));
  }
}

void FaultInjector::attach(unsigned index, Card& card) {
  for (unsigned port = 0; port < formats::regs::kPorts; ++port) {
    const PortId where{index, port};
    const auto failures = covering(where, [](const Fault& f) { return f.kind == Kind::kMmu; });
    if (!failures.empty()) {
      card.fail_translations(port, [name = to_string(where), failures] {
        bool fails = false;
        for (Trigger* trigger : failures) fails |= trigger->fires(name, now());
        return fails;
      });
    }
    for (const std::string_view engine : Card::kStallableEngines) {
      const auto stalls =
          covering(where, [&](const Fault& f) { return f.engine == engine || f.engine == "all"; });
      if (stalls.empty()) continue;
      card.stall(port, engine, [name = to_string(where), stalls] {
        Time hold{0};
        for (Trigger* trigger : stalls) {
          if (trigger->fires(name, now())) hold += trigger->fault.length.value_or(kDefaultStall);
        }
        return hold;
      });
    }
  }
}

void FaultInjector::doorbell(PortId /*where*/, unsigned /*fifo*/, Raw /*message*/, Time at) {
  if (std::exchange(doorbell_seen_, true)) return;
  for (const auto& trigger : triggers_) {
    if (trigger->fault.from_first_doorbell) trigger->begin(at);
  }
}

std::vector<FaultCount> FaultInjector::counts() const {
  std::vector<FaultCount> counts;
  counts.reserve(triggers_.size());
  for (const auto& trigger : triggers_) {
    counts.push_back({trigger->fault.spec, trigger->injections});
  }
  return counts;
}

}  // namespace hblsim
