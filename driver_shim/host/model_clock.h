#pragma once

#include "sim/core/time.h"

namespace hblsim::host {

// Runs the model between threads' time slices.
class ModelClock {
 public:
  ModelClock();

  // When the model next has work; kNever if it has none.
  Time next_activity() const;
  // Runs up to `limit` at most. It returns early to let the caller look around, or if interrupted.
  void run(Time limit);
  // How far run() would go at most.
  Time end_of_run(Time limit) const;
  // For the model's callbacks.
  void interrupt() const;

 private:
  bool running_ = false;
};

}  // namespace hblsim::host
