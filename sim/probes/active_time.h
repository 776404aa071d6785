#pragma once

#include <algorithm>
#include <cstddef>

#include "formats/next/rings.h"
#include "sim/probes/probe.h"

namespace hblsim {

// The part of a run in which the NICs work: from the first send doorbell to the last completion, or
// to the last new payload sent or delivered, if work was left unfinished.
class ActiveTime : public Probe, public PathProbe {
 public:
  explicit ActiveTime(Probes& probes) {
    probes.add(*this);
    probes.follow_paths(*this);
  }

  void posted(PortId /*where*/, Time at) override { first_ = std::min(first_, at); }
  void retired(PortId /*where*/, std::uint32_t /*qpn*/, std::uint32_t /*index*/, Time at) override {
    last_ = std::max(last_, at);
  }
  void cqe(PortId /*where*/, unsigned /*cq*/, Raw entry, Time at) override {
    // Unused receive buffers are flushed whenever the program gets round to closing its QP.
    using formats::next::Cqe;
    const auto flushed = static_cast<std::uint8_t>(formats::next::Status::kFlushed);
    if (entry.size() == sizeof(Cqe) && entry[offsetof(Cqe, status)] == flushed) return;
    last_ = std::max(last_, at);
  }
  void transmitted(PortId /*where*/, Time end) override { last_data_ = std::max(last_data_, end); }
  void executed(PortId /*where*/, const Packet& packet, Time at) override {
    last_data_ = std::max(last_data_, at);
    delivered_bytes_ += packet.payload_bytes;
  }

  bool began() const { return first_ != kNever; }
  Time start() const { return began() ? first_ : Time{0}; }
  // Zero if nothing completed.
  Time length() const { return last_ > first_ ? end() - first_ : Time{0}; }
  // Each byte counts once, when it has reached memory.
  std::uint64_t delivered_bytes() const { return delivered_bytes_; }
  double goodput_gbps() const {
    return end() > first_ ? static_cast<double>(delivered_bytes_) * 8 / to_ns(end() - first_) : 0;
  }

 private:
  Time end() const { return std::max(last_, last_data_); }

  Time first_ = kNever;
  Time last_{0};
  Time last_data_{0};
  std::uint64_t delivered_bytes_ = 0;
};

}  // namespace hblsim
