#include "rtl_model/adapter.h"

#include <algorithm>

namespace hblsim::rtl {
namespace {

constexpr unsigned kResetCycles = 2;
constexpr unsigned kPatienceCycles = 100'000;

}  // namespace

void Adapter::Feed::schedule(Time at) {
  const Time period = adapter_.period_;
  const Time edge = (std::max(at, now()) / period + 1) * period;
  if (edges_.empty()) adapter_.clock_.schedule_by(edge);
  edges_.push(edge);
}

Adapter::Adapter(const Placement& placement)
    : qps_(placement.qps),
      period_(port_.params.cycles(1)),
      harness_(placement.harness),
      block_(placement.block),
      instance_(placement.plugin),
      pins_(instance_),
      clock_([this] { tick(); }) {
  for (const Harness::Watch& watch : harness_.watches) {
    if (auto watcher = watch(port_.id, block_, instance_)) watchers_.push_back(std::move(watcher));
  }
}

void Adapter::drain(OutChannel& channel, std::function<void()> take) {
  sinks_.push_back({channel, std::move(take)});
}

Resource& Adapter::meter(std::string_view name) {
  Resource& own = meters_.emplace_front();
  for (nic::PortServices::Meter& each : port_.meters) {
    if (each.name == name) each.resource = &own;
  }
  return own;
}

void Adapter::tick() {
  if (harness_.mismatch_) return;
  try {
    configure();
    if (pins_.rst_n == 0) reset();
    if (gated_) show_gated(now() - period_);
    const Time next = next_edge(cycle());
    if (++cycles_without_progress_ > kPatienceCycles) {
      throw Difference{"progress", "an answer, or busy_o low",
                       fmt::format("neither, for {} cycles", kPatienceCycles)};
    }
    gated_ = next != now() + period_;
    if (gated_) show_gated(now() + period_ / 2);
    if (next != kNever) return clock_.schedule_by(next);
    const bool refuses = std::ranges::any_of(feeds_, &Feed::offered_);
    if (reads_in_flight_ == 0 && (refuses || owes_answer())) {
      throw Difference{"progress", refuses ? "ready for what is offered" : "an answer",
                       "the block is idle, with busy_o low"};
    }
  } catch (const Difference& difference) {
    report(difference);
  }
}

// It takes no simulated time: the block is taken to have been reset long ago.
void Adapter::reset() {
  for (unsigned half = 0; half < 2 * kResetCycles; ++half) {
    pins_.clk.set(half % 2);
    instance_.eval(now() - period_);
  }
  pins_.rst_n = 1;
}

bool Adapter::cycle() {
  const Time edge = now();
  ++harness_.cycles_;
  for (Feed* feed : feeds_) {
    if (!feed->offered_ && !feed->edges_.empty() && feed->edges_.front() <= edge) {
      feed->offered_ = true;
      feed->drive_first();
    }
    feed->channel_.valid.set(feed->offered_ ? 1 : 0);
  }
  for (Sink& sink : sinks_) sink.channel.ready.set(harness_.stall && harness_.stall() ? 0 : 1);
  pins_.clk.set(0);
  settle(edge - period_ / 2, Watcher::Phase::kBeforeEdge);

  bool moved = false;
  for (Feed* feed : feeds_) {
    if (!feed->offered_ || !*feed->channel_.ready) continue;
    moved = true;
    feed->offered_ = false;
    feed->edges_.pop();
    feed->pop_first();
  }
  for (Sink& sink : sinks_) {
    const bool valid = *sink.channel.valid;
    if (sink.held && !valid)
      throw Difference{sink.channel.name + "_valid_o", "1, until taken", "0"};
    sink.held = valid && sink.channel.ready.get() == 0;
    if (!valid || sink.held) continue;
    moved = true;
    sink.take();
  }
  pins_.clk.set(1);
  settle(edge, Watcher::Phase::kAfterEdge);
  return moved;
}

void Adapter::settle(Time at, Watcher::Phase phase) {
  const char* const complaint = instance_.eval(at);
  for (const auto& watcher : watchers_) watcher->settled(at, phase);
  if (complaint != nullptr) throw Difference{"assertion", "no failure", complaint};
}

Time Adapter::next_edge(bool moved) const {
  const Time soonest = now() + period_;
  if (*pins_.busy) return soonest;
  for (const Sink& sink : sinks_) {
    if (*sink.channel.valid || sink.held) return soonest;
  }
  Time next = kNever;
  for (const Feed* feed : feeds_) {
    // A refused offer stays refused until something else reaches the block.
    if (feed->edges_.empty() || (feed->offered_ && !moved && !*feed->channel_.ready)) continue;
    next = std::min(next, std::max(soonest, feed->edges_.front()));
  }
  return next;
}

// Only for the sake of the waves, in which the clock and spent offers would stay high.
void Adapter::show_gated(Time at) {
  if (watchers_.empty()) return;
  for (Feed* feed : feeds_) feed->channel_.valid.set(feed->offered_ ? 1 : 0);
  pins_.clk.set(0);
  settle(at, Watcher::Phase::kGated);
}

void Adapter::report(const Difference& difference) {
  const std::string current = transaction();
  harness_.mismatch_ = {now(),
                        port_.id,
                        std::string(block_),
                        current.empty() ? "none is outstanding" : current,
                        difference.field,
                        difference.expected,
                        difference.actual};
  harness_.on_mismatch(*harness_.mismatch_);
}

}  // namespace hblsim::rtl
