// DCQCN: Zhu et al., "Congestion Control for Large-Scale RDMA Deployments", SIGCOMM 2015.
#pragma once

#include <algorithm>
#include <cmath>

#include "congestion/dcqcn_params.h"
#include "congestion/law.h"

namespace hblsim::congestion {

// The receiver's half. A mark that comes too soon after a notification counts towards the next.
class NotificationPoint {
 public:
  // Whether to notify the sender now.
  bool notifies(const DcqcnParams& params, double now_us, bool marked) {
    marked_ |= marked;
    if (!marked_ || now_us < notified_us_ + params.cnp_interval_us) return false;
    marked_ = false;
    notified_us_ = now_us;
    return true;
  }

 private:
  double notified_us_ = -kNoLimit;
  bool marked_ = false;
};

// The sender's half. Its timers are caught up with when it is used, so they need no events.
class ReactionPoint {
 public:
  // A share of the line rate.
  double rate() const { return rate_; }

  // Time has passed, and data has been sent that would take `sent_us` at line rate.
  void advance(const DcqcnParams& params, double now_us, double sent_us) {
    while (rate_ < 1 && now_us >= cut_us_ + (timer_steps_ + 1) * params.rate_timer_us) {
      ++timer_steps_;
      increase(params);
    }
    sent_us_ += sent_us;
    while (rate_ < 1 && sent_us_ >= (byte_steps_ + 1) * params.byte_counter_us) {
      ++byte_steps_;
      increase(params);
    }
  }

  void cut(const DcqcnParams& params, double now_us) {
    advance(params, now_us, 0);
    // Alpha's timer starts with the first notification, which so halves the rate.
    const double quiet_us = std::max(now_us - cut_us_, 0.0);
    alpha_ *= std::pow(1 - params.g, std::floor(quiet_us / params.alpha_timer_us));
    target_ = rate_;
    rate_ = std::max(rate_ * (1 - alpha_ / 2), params.min_rate);
    alpha_ = (1 - params.g) * alpha_ + params.g;
    cut_us_ = now_us;
    sent_us_ = timer_steps_ = byte_steps_ = 0;
  }

 private:
  void increase(const DcqcnParams& params) {
    const auto [fewer, more] = std::minmax(timer_steps_, byte_steps_);
    if (fewer > params.fast_steps) {
      target_ += (fewer - params.fast_steps) * params.hyper_step;
    } else if (more > params.fast_steps) {
      target_ += params.additive_step;
    }
    // The target may pass the line rate, so that the rate reaches it.
    rate_ = std::min((rate_ + target_) / 2, 1.0);
  }

  double rate_ = 1;
  double target_ = 1;
  double alpha_ = 1;
  double cut_us_ = kNoLimit;
  double sent_us_ = 0;  // since then, like the steps
  double timer_steps_ = 0;
  double byte_steps_ = 0;
};

}  // namespace hblsim::congestion
