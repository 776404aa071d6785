#include "rtl_model/adapter.h"

#include <algorithm>
#include <utility>

namespace hblsim::rtl {
namespace {

constexpr unsigned kResetCycles = 2;
constexpr unsigned kPatienceCycles = 100'000;
constexpr std::size_t kNoiseBytes = 4096;
constexpr std::size_t kWidestPortBytes = 128;

// Copying from a random place in this costs less than drawing each bit.
const std::vector<std::uint8_t>& noise() {
  static const std::vector<std::uint8_t> bytes = [] {
    std::vector<std::uint8_t> fresh(kNoiseBytes + kWidestPortBytes);
    Random(1).fill(fresh);
    return fresh;
  }();
  return bytes;
}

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
      alone_(placement.alone),
      harness_(placement.harness),
      block_(placement.block),
      stall_(alone_ != nullptr ? alone_->stall : harness_.stall),
      own_device_(alone_ != nullptr ? nullptr
                                    : harness_.make_device(port_.id, block_, placement.plugin)),
      device_(alone_ != nullptr ? alone_->device : *own_device_),
      pins_(instance_),
      clock_([this] { tick(); }) {
  pins_.rst_n = 0;
}

std::vector<Pin*> Adapter::data_of(const std::string& channel) {
  std::vector<Pin*> data;
  for (Pin& pin : instance_.pins()) {
    if (!pin.name.starts_with(channel + '_')) continue;
    const std::string_view rest = std::string_view(pin.name).substr(channel.size() + 1);
    if (!rest.starts_with("valid_") && !rest.starts_with("ready_")) data.push_back(&pin);
  }
  return data;
}

void Adapter::drain(OutChannel& channel, std::function<void()> take) {
  sinks_.push_back({channel, std::move(take), data_of(channel.name)});
}

void Adapter::tick() {
  if (harness_.mismatch_) return;
  try {
    configure();
    if (pins_.rst_n == 0) reset();
    if (gated_) show_gated(now() - period_);
    Time next = next_edge(cycle());
    if (++cycles_without_progress_ > kPatienceCycles) {
      hang({"progress", "an answer, or busy_o low",
            fmt::format("neither, for {} cycles", kPatienceCycles)});
    }
    // On a chip the clock may never stop.
    if (stall_ && random().one_in(2)) next = now() + period_;
    gated_ = next != now() + period_;
    if (gated_) show_gated(now() + period_ / 2);
    if (next != kNever) return clock_.schedule_by(next);
    const bool refuses = std::ranges::any_of(feeds_, &Feed::offered_);
    if (reads_in_flight_ == 0 && (refuses || owes_answer())) {
      hang({"progress", refuses ? "ready for what is offered" : "an answer",
            "the block is idle, with busy_o low"});
    }
  } catch (const Difference& difference) {
    report(difference);
  }
}

// The run is over, so the block can be tried: does a valid rise only once its ready is high?
void Adapter::hang(Difference otherwise) {
  constexpr unsigned kTrialCycles = 16;
  for (Feed* feed : feeds_) feed->channel_.valid.set(feed->offered_ ? 1 : 0);
  for (unsigned half = 0; half < 4 * kTrialCycles && stall_; ++half) {
    const bool ready = half >= 2 * kTrialCycles;
    for (Sink& sink : sinks_) sink.channel.ready.set(ready ? 1 : 0);
    pins_.clk.set(half % 2);
    instance_.eval(now());
    for (const Sink& sink : sinks_) {
      if (!*sink.channel.valid) continue;
      if (!ready) throw otherwise;
      throw Difference{sink.channel.name + "_valid_o", "1, without waiting for a ready",
                       "0 until a ready is high"};
    }
  }
  throw otherwise;
}

// It takes no simulated time: the block is taken to have been reset long ago. What its assertions
// say of the state before that does not count.
void Adapter::reset() {
  const Time at = now() - period_;
  for (Feed* feed : feeds_) {
    feed->channel_.valid.set(0);
    scramble(feed->data_);
  }
  // An asynchronous reset needs its falling edge.
  pins_.clk.set(0);
  pins_.rst_n = 1;
  instance_.eval(at);
  pins_.rst_n = 0;
  for (unsigned half = 0; half < 2 * kResetCycles; ++half) {
    pins_.clk.set(half % 2);
    instance_.eval(at);
  }
  if (alone_ != nullptr) {
    for (const auto& watcher : device_.watchers)
      watcher->settled(at - period_ / 2, Watcher::Phase::kGated);
  }
  pins_.rst_n = 1;
}

void Adapter::scramble(const std::vector<Pin*>& inputs) {
  // It is drawn even if unused, so that the stalls stay the same.
  std::size_t at = random().below(kNoiseBytes);
  if (!harness_.randomise) return;
  const std::uint8_t* const bytes = noise().data();
  for (const Pin* pin : inputs) {
    std::memcpy(pin->bytes.data(), bytes + at, pin->bytes.size());
    pin->bytes.back() &= static_cast<std::uint8_t>(0xFF >> (8 * pin->bytes.size() - pin->width));
    at = (at + pin->bytes.size()) % kNoiseBytes;
  }
}

// Now and then a stall is long, so that the block's queues fill.
bool Adapter::holds_up(unsigned& pause_cycles, const Sink* sink) {
  if (!stall_) return false;
  if (pause_cycles != 0) return pause_cycles-- != 0;
  if (alone_ != nullptr && alone_->sole_stall) {
    if (sink == &sinks_[*alone_->sole_stall % sinks_.size()] && random().one_in(64))
      pause_cycles = 256 + random().below(256);
    return false;
  }
  if (!stall_()) return false;
  if (random().one_in(32)) pause_cycles = static_cast<unsigned>(random().any_length(8));
  return true;
}

void Adapter::drive_channels() {
  for (Feed* feed : feeds_) {
    if (!feed->offered_) {
      // An offer sets only the ports that count for its kind of request.
      scramble(feed->data_);
      const bool due = !feed->edges_.empty() && feed->edges_.front() <= now();
      const bool may_be_late = stall_ && (feed->pause_cycles_ != 0 || random().one_in(4));
      feed->offered_ = due && !(may_be_late && holds_up(feed->pause_cycles_));
      if (feed->offered_) feed->drive_first();
    }
    feed->channel_.valid.set(feed->offered_ ? 1 : 0);
  }
  for (Sink& sink : sinks_) {
    const bool waits = stall_ && sink.ready_waits_for_valid && !sink.held;
    sink.channel.ready.set(waits || holds_up(sink.pause_cycles, &sink) ? 0 : 1);
  }
}

void Adapter::check_held(Sink& sink) {
  if (!*sink.channel.valid) throw Difference{sink.channel.name + "_valid_o", "1, until taken", "0"};
  std::span<const std::uint8_t> offer = sink.offer;
  for (const Pin* pin : sink.data) {
    try {
      expect_bytes(pin->name, offer.first(pin->bytes.size()), pin->bytes);
    } catch (Difference& difference) {
      difference.expected += ", as offered, until taken";
      throw;
    }
    offer = offer.subspan(pin->bytes.size());
  }
}

bool Adapter::cycle() {
  const Time edge = now();
  ++harness_.cycles_;
  drive_channels();
  pins_.clk.set(0);
  settle(edge - period_ / 2, Watcher::Phase::kBeforeEdge);

  bool moved = false;
  for (Feed* feed : feeds_) {
    if (!*feed->channel_.ready || !feed->offered_) continue;
    moved = true;
    feed->offered_ = false;
    feed->edges_.pop();
    feed->pop_first();
  }
  for (Sink& sink : sinks_) {
    if (sink.held) check_held(sink);
    if (!*sink.channel.valid) continue;
    if (sink.channel.ready.get() != 0) {
      moved = true;
      sink.held = false;
      sink.ready_waits_for_valid = stall_ && random().one_in(4);
      sink.take();
    } else if (!std::exchange(sink.held, true)) {
      sink.offer.clear();
      for (const Pin* pin : sink.data)
        sink.offer.insert(sink.offer.end(), pin->bytes.begin(), pin->bytes.end());
    }
  }
  pins_.clk.set(1);
  settle(edge, Watcher::Phase::kAfterEdge);
  return moved;
}

void Adapter::settle(Time at, Watcher::Phase phase) {
  const char* const complaint = instance_.eval(at);
  for (const auto& watcher : device_.watchers) watcher->settled(at, phase);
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
  if (device_.watchers.empty()) return;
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
