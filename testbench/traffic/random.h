#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace hblsim::stress {

// SplitMix64. The standard's distributions differ between libraries, and a seed must not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9E37'79B9'7F4A'7C15;
    x = (x ^ x >> 30) * 0xBF58'476D'1CE4'E5B9;
    x = (x ^ x >> 27) * 0x94D0'49BB'1331'11EB;
    return x ^ x >> 31;
  }
  std::uint64_t below(std::uint64_t limit) { return next() % limit; }
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + below(high - low + 1);
  }
  bool percent(unsigned chance) { return below(100) < chance; }
  // In [0, 1).
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  template <class Items>
  const auto& among(const Items& items) {
    return std::data(items)[below(std::size(items))];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return among(items);
  }

 private:
  std::uint64_t state_;
};

}  // namespace hblsim::stress
