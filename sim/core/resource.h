#pragma once

#include <algorithm>

#include "sim/core/time.h"

namespace hblsim {

// Something that serves one user at a time, in the order asked: a queue that needs no events.
class Resource {
 public:
  // Returns when the service ends.
  Time use(Time arrival, Time service) {
    busy_ += service;
    return free_at_ = std::max(arrival, free_at_) + service;
  }

  // For a service whose end is found some other way. It counts from when the last one ended.
  void occupy(Time arrival, Time end) {
    use(arrival, std::max(end - std::max(arrival, free_at_), Time{0}));
  }

  Time free_at() const { return free_at_; }
  Time busy() const { return busy_; }

 private:
  Time free_at_{0};
  Time busy_{0};
};

}  // namespace hblsim
