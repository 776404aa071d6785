// Swift: Kumar et al., "Swift: Delay is Simple and Effective for Congestion Control in the
// Datacenter", SIGCOMM 2020. One window, for the whole round trip. The values are our own choice.
#pragma once

#include <algorithm>
#include <cmath>

#include "congestion/law.h"

namespace hblsim::congestion {

class Swift : public Law {
 public:
  Swift(const Path& path, const Setting& setting) : path_(path) {
    setting("target_us", target_us_, 0.1, 1e6);
    setting("range_us", range_us_, 0, 1e6);
    setting("increase", increase_, 1e-3, 1e3);
    setting("beta", beta_, 1e-3, 1);
    setting("max_decrease", max_decrease_, 1e-3, 0.999);
    // Enough to fill the line at the target delay, and twice that at most.
    window_ = std::max(target_us_ / path.packet_us(path.line_gbps), 1.0);
    max_window_ = 2 * window_;
  }

  void update(const Sample& sample) override {
    rtt_us_ = sample.rtt_us;
    const double excess_us = sample.rtt_us - target_us();
    if (excess_us < 0 && !sample.resending) {
      window_ += increase_ * sample.packets / std::max(window_, 1.0);
    } else if (sample.now_us - decreased_us_ >= sample.rtt_us) {
      const double share = sample.resending ? 1 : beta_ * excess_us / sample.rtt_us;
      window_ *= 1 - std::min(share, max_decrease_);
      decreased_us_ = sample.now_us;
    }
    window_ = std::clamp(window_, kMinWindow, max_window_);
  }

  // A window of less than a packet is one packet in every so many round trips.
  Limit limit() const override {
    if (window_ >= 1) return {.window_packets = window_};
    return {.gbps = window_ * path_.mtu_bytes * 8e-3 / rtt_us_, .window_packets = 1};
  }

 private:
  static constexpr double kMinWindow = 0.01;

  // A small window means many flows, whose queue is longer: the paper's flow-based scaling.
  double target_us() const {
    constexpr double kSmall = 0.1;
    constexpr double kLarge = 100;
    const auto crowding = [](double window) {
      return 1 / std::sqrt(window) - 1 / std::sqrt(kLarge);
    };
    return target_us_ + range_us_ * std::clamp(crowding(window_) / crowding(kSmall), 0.0, 1.0);
  }

  Path path_;
  double target_us_ = 25;
  double range_us_ = 25;
  double increase_ = 1;  // packets, in a round trip
  double beta_ = 0.8;
  double max_decrease_ = 0.5;

  double window_;
  double max_window_;
  double rtt_us_ = 0;
  double decreased_us_ = -kNoLimit;
};

}  // namespace hblsim::congestion
