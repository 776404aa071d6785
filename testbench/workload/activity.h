// When a rank computed and when it communicated.
#pragma once

#include <vector>

#include "sim/core/time.h"

namespace hblsim::workload {

// The times at which at least one of some things was under way.
class Intervals {
 public:
  struct Interval {
    Time start;
    Time end;
  };

  void begin(Time at);
  void end(Time at);
  // Ends whatever is still under way.
  void close(Time at);

  const std::vector<Interval>& all() const { return all_; }
  Time length() const;
  Time overlap(const Intervals& other) const;

 private:
  std::vector<Interval> all_;
  std::size_t under_way_ = 0;
};

struct Activity {
  Time exposed_communication() const {
    return communication.length() - communication.overlap(compute);
  }

  Intervals compute;
  Intervals communication;
};

}  // namespace hblsim::workload
