#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "sim/config/chip.h"
#include "sim/core/timed_queue.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim {

struct SyncWrite {
  std::uint32_t address;  // an offset from the register base
  std::uint32_t word;
};

// The counters in the sync managers, addressed by offset from the register base. Monitors are not
// modelled: their registers only keep what is written.
class SyncObjects {
 public:
  SyncObjects(const ChipFacts& chip, std::function<void()> on_change);

  // Whether the four bytes at `address` belong to a sync manager.
  bool contains(std::uint64_t address) const;

  // Sets a counter or adds to it, as the word says. Needs contains().
  void write(SyncWrite write, Time at) { pending_.push(write, at); }
  void read(std::uint64_t address, std::span<std::uint8_t> into) const {
    words_.read(address, into);
  }

 private:
  void apply(SyncWrite write);

  SyncManagers managers_;
  std::function<void()> on_change_;
  SparseMemory words_;
  TimedQueue<SyncWrite> pending_;
};

}  // namespace hblsim
