// The last few instructions of a thread, and what they show it to be doing.
#pragma once

#include <ucontext.h>

#include <array>
#include <bitset>
#include <cstdint>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

class LoopTrace {
 public:
  enum class Verdict : std::uint8_t {
    kUndecided,  // take another step
    kIdle,  // an iteration has changed no register and no memory, so only another's write can end
            // it
    kPolling,  // it keeps testing a word that it never writes, but also counts or the like
    kOther,
  };

  void clear() { count_ = 0; }
  // Call this before each instruction runs.
  Verdict step(const ucontext_t& context);
  // After kIdle or kPolling: adds the memory that an iteration reads to the slot's watches.
  void watch_reads(channel::Slot& slot);
  // Whether an instruction may belong to an iteration that has been watched before.
  bool seen_before(std::uintptr_t address) const {
    return seen_before_[address % seen_before_.size()];
  }

 private:
  struct Access {
    std::uintptr_t address;
    std::uint32_t bytes;  // 0 if there is none
    bool writes;
    std::uint64_t before;  // for a write
  };
  struct Step {
    std::uintptr_t address;
    std::uint64_t registers;  // a hash
    bool compares;
    std::uint64_t compared;  // a hash of the registers that a comparison reads
    std::array<Access, 2> accesses;
  };

  static bool describe(Step& step, const ucontext_t& context);
  bool iteration_writes(const Access& access, std::size_t end) const;
  bool iteration_restores_memory() const;
  bool polls();

  std::array<Step, 96> steps_{};
  std::bitset<1 << 14> seen_before_;
  std::size_t count_ = 0;
  std::size_t iteration_start_ = 0;
};

}  // namespace hblsim::preload
