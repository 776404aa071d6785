// Runs a workload on the cards. docs/reference/workloads.md gives the rules.
#pragma once

#include <queue>

#include "collectives/progress.h"
#include "sim/core/timed_event.h"
#include "testbench/workload/activity.h"
#include "testbench/workload/transport.h"

namespace hblsim::workload {

// Moments that never came are kNever.
struct Timing {
  Time arrival = kNever;  // when it had nothing more to wait for
  Time end = kNever;
};

struct Outcome {
  std::vector<Timing> timings;  // by operation
  std::vector<Activity> ranks;
  std::size_t unfinished = 0;
  Time last_end{0};
};

class Runner {
 public:
  // It ends SystemC's elaboration. `outcome` is kept up to date.
  Runner(const Graph& graph, const Routes& routes, Cluster& cluster, Outcome& outcome);
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // False if simulated time reached `deadline` first.
  bool run(Time deadline);

 private:
  template <class T>
  using LeastFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

  struct Lane {
    bool busy = false;
    LeastFirst<Id> waiting;
  };
  class Collective;

  void settle();
  void arrive(Id id);
  void begin(Id id);
  void end(Id id);
  void track(const Operation& operation, void (Intervals::*edge)(Time));
  void set_timer(Id id, Time at);
  void take(const Ticket& ticket, bool arrived);

  const Graph& graph_;
  const Routes& routes_;
  Outcome& outcome_;
  Dependencies dependencies_;
  Transport transport_;

  std::vector<Id> waits_;  // by operation: for other operations, and then a flow's for its pieces
  Fifo<Id> ready_;
  std::vector<Lane> lanes_;
  Fifo<Id> changed_lanes_;
  std::unordered_map<Id, std::unique_ptr<Collective>> collectives_;  // that are under way
  LeastFirst<std::pair<Time, Id>> timers_;                           // of starts and computations
  TimedEvent timer_{[this] { settle(); }};
};

}  // namespace hblsim::workload
