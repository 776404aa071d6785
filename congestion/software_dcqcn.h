#pragma once

#include <algorithm>

#include "congestion/dcqcn.h"

namespace hblsim::congestion {

// Both halves of DCQCN at the sender, for a NIC whose acknowledgements count the marks.
class SoftwareDcqcn : public Law {
 public:
  SoftwareDcqcn(const Path& path, const Setting& setting)
      : path_(path), params_(DcqcnParams::for_line(path.line_gbps)) {
    params_.visit([&](const char* key, double& value, double min, double max, const char*) {
      setting(key, value, min, max);
    });
  }

  // A long queue makes a round trip last for many CNP intervals. One cut for each sample would then
  // be undone before the next, so the marks are taken as spread evenly over the round trip.
  void update(const Sample& sample) override {
    const double span_us = std::min(sample.now_us - updated_us_, sample.rtt_us);
    for (std::uint32_t later = sample.ecn_marks; later-- > 0;) {
      see(sample.now_us - span_us * later / sample.ecn_marks, true);
    }
    see(sample.now_us, false);
    sender_.advance(params_, sample.now_us, sample.packets * path_.packet_us(path_.line_gbps));
    updated_us_ = sample.now_us;
  }
  Limit limit() const override { return {.gbps = sender_.rate() * path_.line_gbps}; }

 private:
  void see(double at_us, bool marked) {
    if (receiver_.notifies(params_, at_us, marked)) sender_.cut(params_, at_us);
  }

  Path path_;
  DcqcnParams params_;
  NotificationPoint receiver_;
  ReactionPoint sender_;
  double updated_us_ = -kNoLimit;
};

}  // namespace hblsim::congestion
