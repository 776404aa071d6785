#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "sim/fabric/fabric_probe.h"
#include "sim/probes/probe.h"

namespace hblsim {

// What happened in each interval since the first doorbell. The interval doubles whenever the run
// outgrows the bins.
class History : public PathProbe, public FabricProbe {
 public:
  static constexpr std::size_t kMostBins = 200;

  struct Bin {
    std::vector<std::uint64_t> payload_bytes;  // delivered to each card
    std::uint64_t longest_queue_bytes = 0;     // in any switch
    std::uint64_t pauses = 0;                  // that switches sent
  };

  explicit History(std::size_t cards) : empty_{std::vector<std::uint64_t>(cards)} {}

  Time interval() const { return interval_; }
  const std::vector<Bin>& bins() const { return bins_; }

  void posted(PortId /*where*/, Time at) override {
    if (start_ == kNever) start_ = at;
  }
  void executed(PortId where, const Packet& packet, Time at) override {
    if (at >= start_) bin_at(at).payload_bytes[where.card] += packet.payload_bytes;
  }
  void queue_changed(const SwitchPort& /*port*/, unsigned /*traffic_class*/, std::uint64_t bytes,
                     Time at) override {
    if (at < start_) return;
    Bin& bin = bin_at(at);
    bin.longest_queue_bytes = std::max(bin.longest_queue_bytes, bytes);
  }
  void pausing(const SwitchPort& /*port*/, unsigned /*traffic_class*/, bool on, Time at) override {
    if (on && at >= start_) ++bin_at(at).pauses;
  }

 private:
  Bin& bin_at(Time at) {
    while (at - start_ >= interval_ * std::int64_t{kMostBins}) widen();
    const auto index = static_cast<std::size_t>((at - start_) / interval_);
    if (index >= bins_.size()) bins_.resize(index + 1, empty_);
    return bins_[index];
  }

  void widen() {
    std::vector<Bin> wider((bins_.size() + 1) / 2, empty_);
    for (std::size_t i = 0; i < bins_.size(); ++i) {
      Bin& sum = wider[i / 2];
      std::ranges::transform(sum.payload_bytes, bins_[i].payload_bytes, sum.payload_bytes.begin(),
                             std::plus<>());
      sum.longest_queue_bytes = std::max(sum.longest_queue_bytes, bins_[i].longest_queue_bytes);
      sum.pauses += bins_[i].pauses;
    }
    bins_.swap(wider);
    interval_ *= 2;
  }

  const Bin empty_;
  Time start_ = kNever;
  Time interval_ = std::chrono::microseconds(1);
  std::vector<Bin> bins_;
};

}  // namespace hblsim
