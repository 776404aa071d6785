// Clocks one design among the agents of its buses, for as long as any of them has work.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "rtl_model/blocks/blocks.h"
#include "rtl_model/port/signals.h"
#include "rtl_model/scoreboard/expect.h"
#include "sim/core/timed_event.h"
#include "sim/port/port.h"

namespace hblsim::rtl {

class Design {
 public:
  struct Pins {
    Instance& rtl;
    Signal clk{rtl, "clk_i", Signal::kInput, 1};
    Signal rst_n{rtl, "rst_ni", Signal::kInput, 1};
    Signal busy{rtl, "busy_o", Signal::kOptionalOutput, 1};
    Signal link_up{rtl, "link_up_i", Signal::kOptionalInput, 1};
    Signal time_us{rtl, "time_us_i", Signal::kOptionalInput};
    Signal alarm_us{rtl, "alarm_us_o", Signal::kOptionalOutput};
  };

  // A design with no busy_o is clocked for this long after each transfer.
  static constexpr Time kLinger = std::chrono::microseconds(100);

  Design(Harness& harness, nic::Port& port, std::string_view block,
         const hblsim_rtl_plugin& plugin);

  Instance& rtl() { return device_->instance; }
  const Stall& stall() const { return stall_; }
  Time period() const { return period_; }
  void add(Agent& agent) { agents_.push_back(&agent); }
  // Gives it the first edge after `at`.
  void wake(Time at = now()) { clock_.schedule_by((std::max(at, now()) / period_ + 1) * period_); }

  // Called when the clock stops with nothing but its alarm to wait for.
  std::function<void()> on_rest;

 private:
  void tick();
  void cycle();
  void settle(Time at, Watcher::Phase phase);
  Time alarm() const;
  Time next_edge();

  Harness& harness_;
  nic::Port& port_;
  std::string_view block_;
  const Time period_;
  const std::shared_ptr<Device> device_;
  Pins pins_{rtl()};
  std::vector<Agent*> agents_;
  Time moved_at_ = now();
  Stall stall_{&harness_.stall};
  Time trial_end_{0};
  bool tried_ = false;  // since the last transfer, or the last stop of the clock
  TimedEvent clock_{[this] { tick(); }};
};

}  // namespace hblsim::rtl
