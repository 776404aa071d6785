// A fuzzer's input, read as a series of decisions. A zero byte always makes the valid, plain
// choice, and so does the end of the input: every input starts from something that works.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>

namespace hblsim::fuzz {

using Input = std::span<const std::uint8_t>;

template <class T>
std::span<std::uint8_t> raw(T& value) {
  return {reinterpret_cast<std::uint8_t*>(&value), sizeof value};
}

class Choices {
 public:
  explicit Choices(Input input) : rest_(input) {}

  bool left() const { return !rest_.empty(); }

  void fill(std::span<std::uint8_t> into) {
    const std::size_t bytes = std::min(into.size(), rest_.size());
    std::ranges::fill(std::copy_n(rest_.begin(), bytes, into.begin()), into.end(), 0);
    rest_ = rest_.subspan(bytes);
  }
  template <class T>
  T any() {
    T value;
    fill(raw(value));
    return value;
  }

  // `limit` is 1 to 65536.
  unsigned below(std::size_t limit) {
    return static_cast<unsigned>((limit <= 256 ? any<std::uint8_t>() : any<std::uint16_t>()) %
                                 limit);
  }
  bool flag() { return below(2) != 0; }
  bool rarely() { return below(16) == 15; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  // Mostly those at which code tends to go wrong.
  template <class T = std::uint64_t>
  T number() {
    const unsigned kind = below(4);
    if (kind == 0) return static_cast<T>(below(32));
    if (kind == 1) return static_cast<T>(~static_cast<T>(below(8)));
    if (kind == 2) return any<T>();
    const unsigned code = below(256);
    return static_cast<T>((std::uint64_t{1} << code % (8 * sizeof(T))) + code / 64 - 1);
  }
  template <class T>
  T usually(T valid) {
    return rarely() ? number<T>() : valid;
  }

  // Changes one bit, or one aligned field of 1 to 8 bytes.
  void spoil(std::span<std::uint8_t> bytes) {
    if (bytes.empty()) return;
    const std::size_t at = below(std::min<std::size_t>(bytes.size(), 65536));
    const unsigned kind = below(12);
    if (kind >= 4) {
      bytes[at] ^= static_cast<std::uint8_t>(1U << (kind - 4));
      return;
    }
    const std::uint64_t value = number();
    const std::size_t start = at >> kind << kind;
    std::memcpy(&bytes[start], &value, std::min(std::size_t{1} << kind, bytes.size() - start));
  }
  void perhaps_spoil(std::span<std::uint8_t> bytes) {
    for (unsigned left = pick({0U, 0U, 0U, 0U, 0U, 1U, 1U, 3U}); left > 0; --left) spoil(bytes);
  }

 private:
  Input rest_;
};

}  // namespace hblsim::fuzz
