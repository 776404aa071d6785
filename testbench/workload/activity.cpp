#include "testbench/workload/activity.h"

#include <algorithm>

namespace hblsim::workload {

void Intervals::begin(Time at) {
  if (under_way_++ == 0 && (all_.empty() || all_.back().end != at)) all_.push_back({at, at});
}

void Intervals::end(Time at) {
  all_.back().end = at;
  if (--under_way_ == 0 && all_.back().start == at) all_.pop_back();
}

void Intervals::close(Time at) {
  while (under_way_ != 0) end(at);
}

Time Intervals::length() const {
  Time sum{0};
  for (const Interval& interval : all_) sum += interval.end - interval.start;
  return sum;
}

Time Intervals::overlap(const Intervals& other) const {
  Time sum{0};
  for (auto a = all_.begin(), b = other.all_.begin(); a != all_.end() && b != other.all_.end();) {
    sum += std::max(Time{0}, std::min(a->end, b->end) - std::max(a->start, b->start));
    ++(a->end < b->end ? a : b);
  }
  return sum;
}

}  // namespace hblsim::workload
