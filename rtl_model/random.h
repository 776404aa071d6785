#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <span>

namespace hblsim::rtl {

constexpr std::uint64_t low_bits(unsigned count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

// Random values for a field of some width. It avoids the standard's distributions, which differ
// between libraries.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits(unsigned width = 64) { return engine_() & low_bits(width); }
  unsigned below(std::size_t limit) { return static_cast<unsigned>(engine_() % limit); }
  bool one_in(unsigned times) { return below(times) == 0; }
  std::uint64_t one_bit(unsigned width) { return std::uint64_t{1} << below(width); }
  void fill(std::span<std::uint8_t> bytes);

  template <class Items>
  const auto& among(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  std::uint64_t pick(std::initializer_list<std::uint64_t> values) { return among(values); }

  // Each number of digits is as likely as any other.
  std::uint64_t any_length(unsigned width) { return bits(below(width + 1)); }
  // Often one at which arithmetic goes wrong: all ones, a single bit, just short of a carry.
  std::uint64_t corner(unsigned width);
  // `value` itself, a neighbour, or one that differs in a single bit.
  std::uint64_t near(std::uint64_t value, unsigned width);
  // A 64-bit base to which adding `offset` carries up to a random bit.
  std::uint64_t base_that_carries(std::uint64_t offset);

 private:
  std::mt19937_64 engine_;
};

}  // namespace hblsim::rtl
