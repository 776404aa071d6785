#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <unordered_map>
#include <vector>

#include "sim/core/timed_event.h"
#include "sim/probes/probe.h"
#include "testbench/traffic/messages.h"
#include "testbench/traffic/queues.h"
#include "testbench/traffic/random.h"

namespace hblsim {
class Cluster;
}

namespace hblsim::stress {

// Does to the cards what a traffic file says, as a driver and its programs would.
class Player : private Probe {
 public:
  enum class Ending : std::uint8_t {
    kQuiet,    // nothing moves, and no timer runs
    kRetired,  // or all work has retired, if that comes first
  };

  // It ends SystemC's elaboration. Throws std::invalid_argument if the cluster lacks a card.
  Player(const Traffic& traffic, Cluster& cluster, Probes& probes, std::uint64_t seed);

  // False if simulated time reached `deadline` first.
  bool play(const Phase& phase, Ending ending, Time deadline = kNever);

  // Messages that the phases so far could not post, or that have not retired.
  std::uint64_t unfinished() const { return expected_ - std::min(expected_, retired_); }
  // The end that has this number on the port.
  std::optional<std::size_t> end_at(PortId where, std::uint32_t qpn) const;
  bench::Driver& driver(unsigned card) { return *drivers_[card]; }
  Buffers& buffers() { return *buffers_; }
  Queues& queues() { return *queues_; }
  Messages& messages() { return messages_; }

  std::function<void(const ArrivedCqe&)> on_cqe;
  std::function<void(PortId, const Packet&)> on_sent;

 private:
  struct Cursor {
    const Work* work;
    std::size_t member;
    std::uint64_t repeat;
    Time arrival;
  };
  // The work that waits to enter one ring.
  struct Backlog {
    RingId ring;
    Fifo<Cursor> lines;
    std::uint32_t unrung = 0;
    bool asleep = false;
    std::optional<std::uint32_t> last_retired;
  };
  using Arrival = std::pair<Time, Backlog*>;

  void wqe(PortId where, std::uint32_t qpn, std::uint32_t index, Raw entry, Time at) override;
  void retired(PortId where, std::uint32_t qpn, std::uint32_t index, Time at) override;
  void sent(PortId where, const Packet& packet, Time /*at*/) override {
    if (on_sent) on_sent(where, packet);
  }
  void take(const ArrivedCqe& cqe);
  Backlog& backlog_of(RingId ring);
  void start(const Phase& phase);
  void queue(const Work& work);
  Time gap(const Work& work);
  void wake_due();
  void feed(Backlog& backlog);
  void ring(Backlog& backlog);
  bool free_silent_entries();

  const Traffic& traffic_;
  Random random_;
  Drivers drivers_;
  std::optional<Buffers> buffers_;
  std::unique_ptr<Queues> queues_;
  Messages messages_;
  std::vector<Backlog> backlogs_;  // of the receive rings, which are fed first, then the send rings
  std::unordered_map<std::uint64_t, std::size_t> ends_;

  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> arrivals_;
  TimedEvent arrival_{[this] { wake_due(); }};
  TimedQueue<std::size_t> invalidations_{
      [this](std::size_t buffer) { buffers_->invalidate(buffer); }};
  Ending ending_ = Ending::kQuiet;
  bool paused_ = false;
  std::uint64_t expected_ = 0;
  std::uint64_t retired_ = 0;
};

}  // namespace hblsim::stress
