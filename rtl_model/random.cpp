#include "rtl_model/random.h"

#include <algorithm>
#include <cstring>

// Operands are evaluated in no fixed order, so no expression here draws twice.
namespace hblsim::rtl {

void Random::fill(std::span<std::uint8_t> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    const std::uint64_t word = engine_();
    std::memcpy(&bytes[at], &word, std::min<std::size_t>(8, bytes.size() - at));
  }
}

std::uint64_t Random::corner(unsigned width) {
  const std::uint64_t any = bits();
  const std::uint64_t bit = one_bit(width);
  const std::uint64_t few = below(4);
  return pick({any, any, any & (bit - 1), bit, ~bit, ~few, few, (any | (bit - 1)) - few}) &
         low_bits(width);
}

std::uint64_t Random::near(std::uint64_t value, unsigned width) {
  return pick({value, value + 1, value - 1, value ^ one_bit(width)}) & low_bits(width);
}

std::uint64_t Random::base_that_carries(std::uint64_t offset) {
  const std::uint64_t sum = bits();
  const unsigned zeros = below(65);
  return (sum & ~low_bits(zeros)) - offset;
}

}  // namespace hblsim::rtl
