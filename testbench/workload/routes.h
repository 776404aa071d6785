// The ports and QPs that a workload's ranks reach each other by.
#pragma once

#include <unordered_map>

#include "testbench/traffic/traffic.h"
#include "testbench/workload/graph.h"

namespace hblsim::workload {

// A collective on its cards.
struct Placement {
  collectives::Schedule schedule;
  std::vector<unsigned> cards;  // by the schedule's rank
};

// Two cards that talk have a QP on each cable between them, or else on each of their ports that is
// on a switch.
class Routes {
 public:
  // The ends of the QPs are `first_end`, and every second one after it.
  struct Route {
    std::uint32_t first_end;
    std::uint32_t links;
  };

  // Each card has one buffer, which is the source and the destination of every write.
  static constexpr std::uint32_t kBufferBytes = 16 << 20;

  // Throws std::invalid_argument if nothing joins two cards that talk.
  Routes(const Graph& graph, collectives::Algorithm algorithm, const Topology& topology,
         const ChipFacts& chip);

  // Gives the law to the QPs on external ports. False if there are none.
  bool control_congestion(const std::string& law, const Topology& topology);
  void set_timeout(unsigned code);

  Placement place(const Operation& collective) const;
  const Route& route(unsigned from, unsigned to) const { return routes_.at(key(from, to)); }
  const stress::Traffic& traffic() const { return traffic_; }

 private:
  using Ports = std::vector<std::pair<unsigned, unsigned>>;

  static std::uint32_t key(unsigned from, unsigned to) { return from * kMaxCards + to; }

  void survey(const Topology& topology);
  void join(unsigned a, unsigned b, Id needed_by);
  void add_end(PortId where);

  const Graph& graph_;
  collectives::Algorithm algorithm_;
  std::vector<unsigned> servers_;  // by card
  std::vector<Ports> switched_;    // by card, its ports on a switch, each with its island
  std::unordered_map<std::uint32_t, Ports> cables_;

  stress::Traffic traffic_;
  std::unordered_map<std::uint32_t, Route> routes_;
  std::unordered_map<std::uint32_t, std::size_t> plans_;  // by card and port
  std::vector<std::uint32_t> qps_;                        // by card
};

}  // namespace hblsim::workload
