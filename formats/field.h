// Bit fields of little-endian memory structures. Bit 0 is the lowest bit of byte 0.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace hblsim::formats {

template <std::size_t kBytes>
using Bytes = std::array<std::uint8_t, kBytes>;

// A field lies within eight consecutive bytes.
struct Field {
  unsigned lsb;
  unsigned width;

  constexpr std::uint64_t mask() const {
    return width == 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << width) - 1;
  }
  constexpr std::size_t first_byte() const { return lsb / 8; }
  constexpr std::size_t byte_count() const { return (lsb % 8 + width + 7) / 8; }
};

constexpr std::uint64_t get(std::uint64_t word, Field field) {
  return (word >> field.lsb) & field.mask();
}

// `value` moved to the field's place in a word; or several together to build the word.
constexpr std::uint64_t place(Field field, std::uint64_t value) {
  return (value & field.mask()) << field.lsb;
}

template <class T = std::uint64_t>
inline T get(std::span<const std::uint8_t> bytes, Field field) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data() + field.first_byte(), field.byte_count());
  return static_cast<T>((word >> field.lsb % 8) & field.mask());
}

inline void set(std::span<std::uint8_t> bytes, Field field, std::uint64_t value) {
  const Field shifted{field.lsb % 8, field.width};
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.data() + field.first_byte(), field.byte_count());
  word = (word & ~place(shifted, field.mask())) | place(shifted, value);
  std::memcpy(bytes.data() + field.first_byte(), &word, field.byte_count());
}

template <class T>
std::span<const std::uint8_t, sizeof(T)> bytes_of(const T& value) {
  return std::span<const std::uint8_t, sizeof(T)>(reinterpret_cast<const std::uint8_t*>(&value),
                                                  sizeof(T));
}

}  // namespace hblsim::formats
