#include "testbench/workload/runner.h"

#include <stdexcept>

#include "sim/core/run_ahead.h"

namespace hblsim::workload {

using collectives::Step;
using Type = Operation::Type;

class Runner::Collective : private collectives::Links {
 public:
  Collective(Runner& runner, Id id)
      : runner_(runner),
        id_(id),
        placement_(runner.routes_.place(runner.graph_.operations[id])),
        unfinished_(placement_.cards.size()) {
    ranks_.reserve(unfinished_);
    for (unsigned rank = 0; rank < unfinished_; ++rank) {
      ranks_.emplace_back(placement_.schedule, rank);
    }
    for (unsigned rank = 0; rank < ranks_.size(); ++rank) advance(rank);
  }

  void note(const Ticket& ticket, bool arrived) {
    const unsigned rank = arrived ? ticket.receiver : ticket.sender;
    const Step step{ticket.stream, ticket.step};
    arrived ? ranks_[rank].note_arrived(step) : ranks_[rank].note_acknowledged(step);
    advance(rank);
  }

  bool finished() const { return unfinished_ == 0; }

 private:
  void advance(unsigned rank) {
    current_ = rank;
    ranks_[rank].advance(*this);
    if (ranks_[rank].finished()) --unfinished_;
  }

  std::size_t links_to(unsigned peer) const override {
    return runner_.routes_.route(placement_.cards[current_], placement_.cards[peer]).links;
  }

  void send(Step step, const collectives::Transfer& transfer) override {
    runner_.transport_.send(
        placement_.cards[current_], placement_.cards[transfer.peer], transfer.bytes,
        {id_, static_cast<std::uint16_t>(current_), static_cast<std::uint16_t>(transfer.peer),
         static_cast<std::uint32_t>(step.index), static_cast<std::uint8_t>(step.stream),
         transfer.last});
  }

  Runner& runner_;
  Id id_;
  Placement placement_;
  std::vector<collectives::Progress> ranks_;
  std::size_t unfinished_;
  unsigned current_ = 0;
};

Runner::Runner(const Graph& graph, const Routes& routes, Cluster& cluster, Outcome& outcome)
    : graph_(graph),
      routes_(routes),
      outcome_(outcome),
      dependencies_(graph.operations.size(), graph.edges),
      transport_(
          routes, cluster, [this](Ticket ticket) { take(ticket, true); },
          [this](Ticket ticket) { take(ticket, false); }),
      waits_(dependencies_.count_waits()),
      lanes_(graph.lanes()) {
  outcome.timings.resize(waits_.size());
  outcome.ranks.resize(graph.ranks);
  outcome.unfinished = waits_.size();
}

Runner::~Runner() {
  for (Activity& rank : outcome_.ranks) {
    rank.compute.close(now());
    rank.communication.close(now());
  }
}

bool Runner::run(Time deadline) {
  for (Id id = 0; id < waits_.size(); ++id) {
    if (waits_[id] == 0) ready_.push(id);
  }
  settle();
  return run_ahead_until_idle(deadline);
}

// A lane chooses only when all that can arrive at this moment has.
void Runner::settle() {
  for (;;) {
    if (!ready_.empty()) {
      arrive(ready_.pop());
    } else if (!timers_.empty() && timers_.top().first <= now()) {
      const Id id = timers_.top().second;
      timers_.pop();
      outcome_.timings[id].arrival == kNever ? arrive(id) : end(id);
    } else if (!changed_lanes_.empty()) {
      Lane& lane = lanes_[changed_lanes_.pop()];
      if (lane.busy || lane.waiting.empty()) continue;
      const Id id = lane.waiting.top();
      lane.waiting.pop();
      lane.busy = true;
      begin(id);
    } else {
      break;
    }
  }
  if (!timers_.empty()) timer_.schedule_by(timers_.top().first);
}

void Runner::set_timer(Id id, Time at) {
  if (at > std::chrono::hours(1000))
    throw std::invalid_argument("the workload lasts longer than the limit, 1000h");
  timers_.emplace(at, id);
}

void Runner::arrive(Id id) {
  const Operation& operation = graph_.operations[id];
  if (operation.start > now()) return set_timer(id, operation.start);
  outcome_.timings[id].arrival = now();
  if (operation.type == Type::kJoin) return end(id);
  if (operation.type == Type::kFlow) return begin(id);
  lanes_[operation.lane].waiting.push(id);
  changed_lanes_.push(operation.lane);
}

void Runner::begin(Id id) {
  const Operation& operation = graph_.operations[id];
  track(operation, &Intervals::begin);
  if (operation.type == Type::kCompute) {
    set_timer(id, now() + operation.duration);
  } else if (operation.type == Type::kFlow) {
    waits_[id] = transport_.send(operation.rank, operation.destination, operation.bytes, {id});
  } else {
    collectives_[id] = std::make_unique<Collective>(*this, id);
  }
}

void Runner::end(Id id) {
  const Operation& operation = graph_.operations[id];
  outcome_.last_end = outcome_.timings[id].end = now();
  --outcome_.unfinished;
  track(operation, &Intervals::end);
  if (operation.type == Type::kCompute || operation.type == Type::kCollective) {
    lanes_[operation.lane].busy = false;
    changed_lanes_.push(operation.lane);
  }
  for (const Id follower : dependencies_.followers(id)) {
    if (--waits_[follower] == 0) ready_.push(follower);
  }
}

void Runner::track(const Operation& operation, void (Intervals::*edge)(Time)) {
  const auto communicates = [&](unsigned rank) {
    (outcome_.ranks[rank].communication.*edge)(now());
  };
  if (operation.type == Type::kCompute && !operation.on_host) {
    (outcome_.ranks[operation.rank].compute.*edge)(now());
  } else if (operation.type == Type::kFlow) {
    communicates(operation.rank);
    communicates(operation.destination);
  } else if (operation.type == Type::kCollective) {
    for (const unsigned rank : graph_.members(operation)) communicates(rank);
  }
}

void Runner::take(const Ticket& ticket, bool arrived) {
  const Id id = ticket.operation;
  if (graph_.operations[id].type == Type::kFlow) {
    if (!arrived || --waits_[id] != 0) return;
  } else {
    Collective& collective = *collectives_.at(id);
    collective.note(ticket, arrived);
    if (!collective.finished()) return;
    collectives_.erase(id);
  }
  end(id);
  settle();
}

}  // namespace hblsim::workload
