#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "testbench/stress/coverage.h"
#include "testbench/stress/reference/entry.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress::reference {

struct Cell {
  std::uint8_t value = 0;
  bool known = true;
  std::uint16_t writer = 0;  // in this phase: none, one more than an end's number, or several
  std::uint32_t line = 0;    // of the last work that wrote it
};

// A message that moves data from the address space of `end` to that of its peer.
struct Transfer {
  Send send;
  std::size_t end;
  unsigned line;
  bool certain;  // else any part of it may be left undone
};

// Where a card may report an MMU fault, and whether it must.
struct Faults {
  std::set<std::pair<std::uint32_t, std::uint64_t>> pages;  // ASID, and address over 4096
  bool certain = false;
};

// What the buffers must hold. Order is defined only within a QP, so a byte is unknown if two QPs
// write it in one phase, or if it comes from a byte that is written in the same phase.
class Memory {
 public:
  // Throws Unpredictable if the buffers are too large to follow.
  Memory(const Traffic& traffic, Coverage& coverage);

  void remap(const Remap& change);
  // Does one phase's transfers, and gives the word that each fetch-add found, if it is known.
  std::vector<std::optional<std::uint32_t>> run(const std::vector<Transfer>& transfers);

  const std::vector<Cell>& cells(std::size_t buffer) const { return regions_[buffer].cells; }
  const std::map<unsigned, Faults>& faults() const { return faults_; }  // by card, in that phase

 private:
  struct Page {
    Access access;
    bool used = false;
    bool moved = false;
  };
  struct Region {
    const Buffer* buffer;
    std::vector<Cell> cells;
    std::vector<Page> pages;
    bool shares_address;
  };
  // One for each byte of the walk; null where the access faults.
  using Cells = std::vector<Cell*>;

  Region& region_at(const End& owner, std::uint64_t address);
  Cells reach(const Transfer& transfer, bool write, std::uint64_t bytes);
  bool admits(Region& region, std::uint64_t address, bool write, bool certain);
  bool reduces(const Transfer& transfer);
  std::vector<Cell> payload(const Transfer& transfer);
  std::optional<std::uint32_t> deliver(const Transfer& transfer, const Cells& targets);

  const Traffic& traffic_;
  Coverage& coverage_;
  std::vector<Region> regions_;
  std::map<unsigned, Faults> faults_;
};

}  // namespace hblsim::stress::reference
