// --dump-at: a card's state, in words.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "sim/core/timed_event.h"
#include "sim/probes/probe.h"

namespace hblsim {
class Card;
class Cluster;
}  // namespace hblsim

namespace hblsim::record {

// QP contexts, rings, TLBs and page tables. It changes nothing in the card, and is empty for one
// that has no valid QP and has mapped nothing.
std::string describe(Card& card, unsigned index, bool with_tlb);

// Prints all cards' state at chosen moments. It schedules no event, so the run is as it would have
// been.
class Dumper : private Probe {
 public:
  // Each of `moments` is a time or "error". Throws std::invalid_argument.
  Dumper(const std::vector<std::string>& moments, Cluster& cluster, Probes& probes, bool with_tlb);

  // Names the moments that never came.
  void finish() const;

 private:
  void register_write(unsigned card, std::uint64_t address, Raw data, Time delay) override;
  void event(PortId where, Raw entry, Time at) override;
  void cqe(PortId where, unsigned cq, Raw entry, Time at) override;
  void mmu_fault(unsigned card, std::uint32_t asid, std::uint64_t address) override;
  void on_error(const std::string& what, Time at);
  void print_due();

  Cluster& cluster_;
  bool with_tlb_;
  bool awaits_error_ = false;
  std::set<std::pair<Time, std::string>> due_;  // with the cause, if it is an error
  ModelEvents::Watcher before_events_{[this] { print_due(); }};
};

}  // namespace hblsim::record
