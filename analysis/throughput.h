#pragma once

#include <cstdint>
#include <vector>

#include "sim/probes/probe.h"

namespace hblsim {

// Payload delivered in each interval since the first doorbell. The interval doubles whenever the
// run outgrows the bins.
class Throughput : public PathProbe {
 public:
  static constexpr std::size_t kMostBins = 200;

  explicit Throughput(Probes& probes) { probes.follow_paths(*this); }

  Time interval() const { return interval_; }
  const std::vector<std::uint64_t>& bytes() const { return bytes_; }

  void posted(PortId /*where*/, Time at) override {
    if (start_ == kNever) start_ = at;
  }

  void executed(PortId /*where*/, const Packet& packet, Time at) override {
    if (at < start_) return;
    while (at - start_ >= interval_ * std::int64_t{kMostBins}) widen();
    const auto bin = static_cast<std::size_t>((at - start_) / interval_);
    if (bin >= bytes_.size()) bytes_.resize(bin + 1);
    bytes_[bin] += packet.payload_bytes;
  }

 private:
  void widen() {
    std::vector<std::uint64_t> wider((bytes_.size() + 1) / 2);
    for (std::size_t i = 0; i < bytes_.size(); ++i) wider[i / 2] += bytes_[i];
    bytes_.swap(wider);
    interval_ *= 2;
  }

  Time start_ = kNever;
  Time interval_ = std::chrono::microseconds(1);
  std::vector<std::uint64_t> bytes_;
};

}  // namespace hblsim
