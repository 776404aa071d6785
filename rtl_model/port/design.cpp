#include "rtl_model/port/design.h"

#include <algorithm>
#include <utility>

namespace hblsim::rtl {
namespace {

constexpr unsigned kResetCycles = 16;
// Under back-pressure a ready waits for its valid, so a valid that waits for its ready would hang.
// A quiet design therefore gets a trial with every ready high: before its clock stops, and at
// random while it stays busy.
constexpr unsigned kTrialCycles = 16;
constexpr unsigned kPatienceCycles = 4096;
constexpr Time kMicrosecond = std::chrono::microseconds(1);

}  // namespace

Design::Design(Harness& harness, nic::Port& port, std::string_view block,
               const hblsim_rtl_plugin& plugin)
    : harness_(harness),
      port_(port),
      block_(block),
      period_(port.services.params.cycles(1)),
      device_(harness.make_device(port.services.id, block, plugin)) {
  port.mac.on_change = [this] { wake(); };
  // Reset takes no simulated time: the design is taken to have been reset long ago. An asynchronous
  // one needs its falling edge.
  pins_.rst_n.set(1);
  rtl().eval(now());
  pins_.rst_n.set(0);
  for (unsigned half = 0; half < 2 * kResetCycles; ++half) {
    pins_.clk.set(half % 2);
    rtl().eval(now());
  }
  pins_.rst_n.set(1);
  wake();
}

void Design::tick() {
  if (harness_.mismatch()) return;
  try {
    cycle();
    const Time next = next_edge();
    if (next != kNever) clock_.schedule_by(next);
    if (next == now() + period_ || device_->watchers.empty()) return;
    pins_.clk.set(0);
    settle(now() + period_ / 2, Watcher::Phase::kGated);
  } catch (const Difference& difference) {
    harness_.on_mismatch(harness_.mismatch_.emplace(
        Mismatch{now(), port_.services.id, std::string(block_), "a transfer on its buses",
                 difference.field, difference.expected, difference.actual}));
  }
}

void Design::cycle() {
  ++harness_.cycles_;
  pins_.link_up.set(port_.mac.link_up() ? 1 : 0);
  pins_.time_us.set(now() / kMicrosecond);
  stall_.trial = now() < trial_end_;
  for (Agent* agent : agents_) agent->drive();
  pins_.clk.set(0);
  settle(now() - period_ / 2, Watcher::Phase::kBeforeEdge);
  for (Agent* agent : agents_) {
    if (agent->sample()) moved_at_ = now();
  }
  if (moved_at_ == now()) {
    trial_end_ = now();
    tried_ = false;
  } else if (stall_ && now() - moved_at_ > kPatienceCycles * period_ &&
             device_->random.one_in(kPatienceCycles)) {
    trial_end_ = now() + kTrialCycles * period_;
  }
  pins_.clk.set(1);
  settle(now(), Watcher::Phase::kAfterEdge);
}

void Design::settle(Time at, Watcher::Phase phase) {
  const char* const complaint = rtl().eval(at);
  for (const auto& watcher : device_->watchers) watcher->settled(at, phase);
  if (complaint != nullptr) throw Difference{"assertion", "no failure", complaint};
}

Time Design::alarm() const {
  const std::uint64_t us = pins_.alarm_us.get();
  const bool set = us != pins_.alarm_us.all_ones() && us < kNever / kMicrosecond - 1;
  return set ? static_cast<Time::rep>(us) * kMicrosecond : kNever;
}

Time Design::next_edge() {
  const Time soonest = now() + period_;
  if (pins_.busy.get() != 0 || moved_at_ == now() || now() < trial_end_) return soonest;
  if (!pins_.busy && now() - moved_at_ < kLinger) return soonest;
  // On a chip the clock may never stop.
  if (stall() && device_->random.one_in(2)) return soonest;
  Time next = kNever;
  for (const Agent* agent : agents_) next = std::min(next, agent->next());
  const Time trial_end = now() + kTrialCycles * period_;
  if (next == kNever && stall_ && alarm() > trial_end && !std::exchange(tried_, true)) {
    trial_end_ = trial_end;
    return soonest;
  }
  tried_ = false;
  if (next == kNever && on_rest) on_rest();
  next = std::min(next, alarm());
  return next == kNever ? kNever
                        : std::max(soonest, (next + period_ - Time{1}) / period_ * period_);
}

}  // namespace hblsim::rtl
