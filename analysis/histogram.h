#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "sim/core/time.h"

namespace hblsim {

// Percentiles of any number of times in bounded memory. Each is a time that occurred, and is at
// most 1/256 above the true one.
class Histogram {
 public:
  void add(Time time) {
    const auto value = static_cast<std::uint64_t>(time.count());
    const int shift = std::max(static_cast<int>(std::bit_width(value)) - (kBits + 1), 0);
    const std::size_t index = (std::size_t{1} << kBits) * shift + (value >> shift);
    if (index >= bins_.size()) bins_.resize(index + 1);
    ++bins_[index].count;
    bins_[index].largest = std::max(bins_[index].largest, time);
    ++count_;
  }

  // By nearest rank; zero if nothing was added.
  Time percentile(double percent) const {
    const double rank = std::max(std::ceil(percent * static_cast<double>(count_) / 100), 1.0);
    std::uint64_t seen = 0;
    for (const Bin& bin : bins_) {
      if (static_cast<double>(seen += bin.count) >= rank) return bin.largest;
    }
    return Time{0};
  }

 private:
  static constexpr int kBits = 8;
  struct Bin {
    std::uint64_t count = 0;
    Time largest{0};
  };

  std::vector<Bin> bins_;
  std::uint64_t count_ = 0;
};

}  // namespace hblsim
