#include "hbl_perf/elements.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "hbl_perf/staging.h"

namespace hbl::perf {
namespace {

// A BF16 is the upper half of an FP32. `Bits` is the element's integer type.
template <class Bits>
constexpr unsigned kShift = 32 - 8 * sizeof(Bits);

template <class Bits>
float load(const std::uint8_t* from) {
  Bits bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return std::bit_cast<float>(std::uint32_t{bits} << kShift<Bits>);
}

template <class Bits>
void store(std::uint8_t* to, float value) {
  const auto bits = static_cast<Bits>(std::bit_cast<std::uint32_t>(value) >> kShift<Bits>);
  std::memcpy(to, &bits, sizeof bits);
}

template <class Bits>
void fill(std::span<std::uint8_t> bytes, const float* values, std::uint64_t seed,
          std::uint64_t offset) {
  std::uint64_t element = offset / sizeof(Bits);
  std::uint64_t choices = mix(seed, element / 8) >> element % 8 * 8;
  std::uint8_t* const end = bytes.data() + bytes.size();
  for (std::uint8_t* at = bytes.data(); at != end; at += sizeof(Bits)) {
    store<Bits>(at, values[choices & 0xff]);
    choices = ++element % 8 == 0 ? mix(seed, element / 8) : choices >> 8;
  }
}

template <class Bits>
void add_all(std::span<std::uint8_t> sums, std::span<const std::uint8_t> addends) {
  for (std::size_t at = 0; at < sums.size(); at += sizeof(Bits)) {
    store<Bits>(&sums[at], load<Bits>(&sums[at]) + load<Bits>(&addends[at]));
  }
}

}  // namespace

Elements::Elements(Type type, unsigned ranks, bool summed, std::uint64_t seed)
    : type_(type),
      seed_(seed),
      largest_((type == Type::kBf16 ? 1U << 8 : 1U << 24) / (summed ? ranks : 1)) {
  for (unsigned rank = 0; summed && rank < ranks; ++rank) {
    std::ranges::transform(sums_, values_of(rank), sums_.begin(), std::plus<>());
  }
}

Elements::Values Elements::values_of(unsigned rank) const {
  Values values{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(mix(mix(~seed_, rank), i) % (largest_ + 1));
  }
  return values;
}

void Elements::write(const hblsim::collectives::Result& part, std::uint64_t offset,
                     std::span<std::uint8_t> window) const {
  const std::uint64_t begin = std::max(part.where.offset, offset);
  const std::uint64_t end = std::min(part.where.offset + part.where.bytes, offset + window.size());
  if (begin >= end) return;
  const Values values =
      part.source == hblsim::collectives::Result::kSum ? sums_ : values_of(part.source);
  (type_ == Type::kBf16 ? fill<std::uint16_t>
                        : fill<std::uint32_t>)(window.subspan(begin - offset, end - begin),
                                               values.data(), seed_,
                                               part.from + begin - part.where.offset);
}

void add(Type type, std::span<std::uint8_t> sums, std::span<const std::uint8_t> addends) {
  (type == Type::kBf16 ? add_all<std::uint16_t> : add_all<std::uint32_t>)(sums, addends);
}

}  // namespace hbl::perf
