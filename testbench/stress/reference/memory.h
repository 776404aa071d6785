#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "testbench/stress/coverage.h"
#include "testbench/stress/reference/entry.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress::reference {

struct Cell {
  bool allows(std::uint8_t byte) const {
    return byte == value || (or_old ? byte == old_value : !known);
  }

  std::uint8_t value = 0;
  bool known : 1 = true;
  bool or_old : 1 = false;  // not known, but one of `value` and `old_value`
  // The next three hold for one phase.
  bool watched : 1 = false;     // a transfer that follows some stream reads it
  bool raced : 1 = false;       // and a later one writes it
  std::uint16_t writer = 0;     // none, a stream, or several
  std::uint32_t line : 24 = 0;  // of the last work that wrote it
  std::uint32_t old_value : 8 = 0;
};

// Data that moves into the address space of the end `target`, if there is one. It comes from the
// first of `source`, `data`, `atomic` and `found_from` that is set.
struct Transfer {
  unsigned line;
  bool certain = true;      // else any part of it may be left undone
  bool only_lost = false;   // and then nothing else can happen to that part
  std::size_t stream = 0;   // from 1; the transfers of one stream land in order
  std::size_t follows = 0;  // a stream whose earlier transfers have landed before this one reads

  const End* source = nullptr;
  Walk from;
  const End* target = nullptr;
  Walk to;
  std::uint64_t bytes = 0;  // that are read

  std::vector<std::uint8_t> data;
  std::function<std::uint64_t(std::uint64_t)> atomic;  // changes the word of `bytes` bytes at `to`
  std::uint64_t found_from = 0;  // a byte's place in the word that the last atomic found

  std::optional<Arithmetic> arithmetic;
  unsigned narrow = 0;  // as in Send
};

// Where a card may report an MMU fault, and whether it must.
struct Faults {
  std::set<std::pair<std::uint32_t, std::uint64_t>> pages;  // ASID, and address over 4096
  bool certain = false;
};

// What the buffers must hold. A byte is unknown if two streams write it in one phase, or if it
// comes from a byte that is written in the same phase, unless by a stream that the transfer
// follows.
class Memory {
 public:
  // By transfer: the word that an atomic found, if it is known.
  using Found = std::vector<std::optional<std::uint64_t>>;

  // Throws Unpredictable if the buffers are too large to follow.
  Memory(const Traffic& traffic, Coverage& coverage);

  void remap(const Remap& change);
  // Does one phase's transfers.
  Found run(const std::vector<Transfer>& transfers);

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
  struct Reached {
    Cells sources;  // kept only if the transfer follows a stream
    Cells targets;
  };

  Region& region_at(const End& owner, std::uint64_t address);
  Cells reach(const Transfer& transfer, bool write, std::uint64_t bytes);
  bool admits(Region& region, std::uint64_t address, bool write, bool certain);
  bool reduces(const Transfer& transfer);
  Reached claim(const Transfer& transfer, std::uint64_t& total_bytes);
  std::vector<Cell> payload(const Transfer& transfer, const Cells& sources);
  void deliver(const Transfer& transfer, const Reached& reached);

  const Traffic& traffic_;
  Coverage& coverage_;
  std::vector<Region> regions_;
  std::map<unsigned, Faults> faults_;
  std::optional<std::uint64_t> last_found_;
};

}  // namespace hblsim::stress::reference
