// hbl_perf's tests. Rank 0 prints the results, and ends with the headline figure.
#pragma once

#include <chrono>

#include "hbl_perf/options.h"

namespace hbl::perf {

using Clock = std::chrono::steady_clock;

inline double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void write_bandwidth(const Options& options, const transport::Device& card, Ranks& ranks);
void write_latency(const Options& options, const transport::Device& card, Ranks& ranks);
void all_reduce(const Options& options, const transport::Device& card, Ranks& ranks);

}  // namespace hbl::perf
