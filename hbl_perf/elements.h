// The numbers that collectives move and add.
#pragma once

#include <array>
#include <span>

#include "collectives/schedule.h"
#include "hbl_perf/options.h"

namespace hbl::perf {

// Seeded whole numbers, so small that a sum over all ranks is exact in any order.
class Elements {
 public:
  Elements(Type type, unsigned ranks, bool summed, std::uint64_t seed);

  // `window` is a buffer's bytes from `offset` on. This writes what it has of `part`.
  void write(const hblsim::collectives::Result& part, std::uint64_t offset,
             std::span<std::uint8_t> window) const;

 private:
  // An element's place picks one of a rank's values, so that a sum costs no more than an input.
  using Values = std::array<float, 256>;

  Values values_of(unsigned rank) const;

  Type type_;
  std::uint64_t seed_;
  std::uint32_t largest_;
  Values sums_{};
};

void add(Type type, std::span<std::uint8_t> sums, std::span<const std::uint8_t> addends);

}  // namespace hbl::perf
