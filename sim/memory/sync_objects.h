#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "formats/sync_manager.h"
#include "sim/config/chip.h"
#include "sim/core/timed_queue.h"
#include "sim/memory/sparse_memory.h"

namespace hblsim {

struct SyncWrite {
  std::uint32_t address;  // an offset from the register base
  std::uint32_t word;
};

// The words of the sync managers, addressed by offset from the register base: their counters, and
// registers that keep what is written.
class SyncObjects {
 public:
  SyncObjects(const ChipFacts& chip, std::function<void(std::uint32_t address)> on_write);

  // Whether the four bytes at `address` belong to a sync manager.
  bool contains(std::uint64_t address) const;

  // Sets a counter or adds to it, as the word says. Needs contains().
  void write(SyncWrite write, Time at) { pending_.push(write, at); }
  // As the host sees them: a counter has the last value that was revealed.
  void read(std::uint64_t address, std::span<std::uint8_t> into) const {
    revealed_.read(address, into);
  }
  void reveal(SyncWrite value) { revealed_.write(value.address, formats::bytes_of(value.word)); }
  std::uint32_t word(std::uint32_t address) const;
  // Changes a register at once, and tells nobody.
  void show(std::uint32_t address, std::uint32_t word) {
    words_.write(address, formats::bytes_of(word));
    if (!is_counter(address)) reveal({address, word});
  }
  void clear();

  const formats::sync_manager::Layout& layout() const { return layout_; }
  std::uint32_t offset_in_group(std::uint32_t address) const {
    return (address - managers_.offset) % layout_.group_bytes;
  }
  bool is_counter(std::uint32_t address) const {
    return offset_in_group(address) < formats::sync_manager::kObjectsBytes;
  }

 private:
  void apply(SyncWrite write);

  SyncManagers managers_;
  const formats::sync_manager::Layout& layout_;
  std::function<void(std::uint32_t address)> on_write_;
  SparseMemory words_;
  SparseMemory revealed_;
  TimedQueue<SyncWrite> pending_;
};

}  // namespace hblsim
