#pragma once

#include <algorithm>

#include "sim/probes/probe.h"

namespace hblsim {

// From the first doorbell to the last completion: the part of a run in which the NICs work.
class ActiveTime : public Probe {
 public:
  void doorbell(PortId /*where*/, unsigned /*fifo*/, Raw /*message*/, Time at) override {
    first_ = std::min(first_, at);
  }
  void retired(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/, Time at) override {
    last_ = std::max(last_, at);
  }
  void cqe(PortId /*where*/, unsigned /*cq*/, Raw /*entry*/, Time at) override {
    last_ = std::max(last_, at);
  }

  bool began() const { return first_ != kNever; }
  Time start() const { return began() ? first_ : Time{0}; }
  // Zero if nothing completed.
  Time length() const { return last_ > first_ ? last_ - first_ : Time{0}; }

 private:
  Time first_ = kNever;
  Time last_{0};
};

}  // namespace hblsim
