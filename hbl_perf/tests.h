// hbl_perf's tests. Rank 0 prints the results, and ends with the headline figure.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdio>

#include "hbl_perf/options.h"

namespace hbl::perf {

using Clock = std::chrono::steady_clock;

inline double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// A figure that `decimals` would round to zero gets two significant digits.
inline void print_figure(const char* name, double value, int decimals, const char* unit) {
  if (value > 0 && value < 0.5 * std::pow(10, -decimals)) {
    decimals = 1 - static_cast<int>(std::floor(std::log10(value)));
  }
  std::printf("%s %.*f %s\n", name, decimals, value, unit);
}

void write_bandwidth(const Options& options, const transport::Device& card, Ranks& ranks);
void write_latency(const Options& options, const transport::Device& card, Ranks& ranks);
void collective(const Options& options, const transport::Device& card, Ranks& ranks);

}  // namespace hbl::perf
