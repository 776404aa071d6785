// One rank's way through a schedule.
#pragma once

#include <map>
#include <optional>

#include "collectives/schedule.h"

namespace hblsim::collectives {

// How a rank reaches its peers.
class Links {
 public:
  virtual ~Links() = default;

  virtual std::size_t links_to(unsigned peer) const = 0;
  // Posts the transfer's pieces. Those of a last one are each to be reported to the Progress of
  // both ranks.
  virtual void send(Step step, const Transfer& transfer) = 0;
  // It is in memory, and nothing that depends on it has started.
  virtual void take(const Transfer& /*received*/) {}
};

class Progress {
 public:
  Progress(const Schedule& schedule, unsigned rank) : schedule_(schedule), rank_(rank) {}

  // Of one piece.
  void note_acknowledged(Step step) { --counts_[step.stream][step.index].unacknowledged; }
  void note_arrived(Step step) { ++counts_[step.stream][step.index].arrived; }
  // Starts all the steps that can start.
  void advance(Links& links);

  bool finished() const;
  std::uint64_t arrived_steps(unsigned stream) const { return arrived_[stream]; }

 private:
  struct Pieces {
    unsigned unacknowledged = 0;
    unsigned arrived = 0;
    std::optional<unsigned> expected;
  };

  bool take_arrivals(unsigned stream, Links& links);
  bool retire(unsigned stream);
  bool start(unsigned stream, Links& links);

  const Schedule& schedule_;
  unsigned rank_;
  StepCounts started_{};
  StepCounts arrived_{};
  StepCounts done_{};
  std::array<std::map<std::uint64_t, Pieces>, kMaxStreams> counts_;  // of steps that are not done
};

}  // namespace hblsim::collectives
