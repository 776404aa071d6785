#pragma once

#include <algorithm>
#include <cstdint>

namespace hblsim {

// How a work queue's indices count.
struct RingShape {
  std::uint32_t entries;
  std::uint32_t modulus;   // where indices wrap
  std::uint32_t capacity;  // the most entries outstanding

  std::uint32_t slot(std::uint32_t index) const { return index % entries; }
  std::uint32_t next(std::uint32_t index) const { return index + 1 >= modulus ? 0 : index + 1; }
  std::uint32_t distance(std::uint32_t from, std::uint32_t to) const {
    return to >= from ? to - from : to + modulus - from;
  }
  // How many of the `available` entries from `index` on one read of at most `limit` takes.
  std::uint32_t run_length(std::uint32_t index, std::uint32_t available,
                           std::uint32_t limit) const {
    return std::min({available, limit, entries - slot(index)});
  }
};

// A program's report of how far it has read a CQ.
struct CqConsumed {
  std::uint32_t cq;
  std::uint32_t ci;
};

}  // namespace hblsim
