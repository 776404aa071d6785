#include "sim/memory/reduction.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

namespace hblsim {
namespace {

using formats::reduction::DownConvert;
using formats::reduction::Operation;
using formats::reduction::Rounding;
using formats::reduction::Type;
using Destination = std::span<std::uint8_t>;
using Source = std::span<const std::uint8_t>;

// Floating-point values are handled as the bits of an FP32.
constexpr std::uint32_t kSign = 0x8000'0000;
constexpr std::uint32_t kInfinity = 0x7F80'0000;
constexpr std::uint32_t kSmallestNormal = 0x0080'0000;
constexpr std::uint32_t kNan = 0x7FFF'FFFF;
constexpr std::uint16_t kNan16 = 0x7FFF;
constexpr std::uint16_t kFp16Infinity = 0x7C00;

float value(std::uint32_t bits) { return std::bit_cast<float>(bits); }
std::uint32_t bits_of(float number) { return std::bit_cast<std::uint32_t>(number); }
std::uint32_t magnitude(std::uint32_t bits) { return bits & ~kSign; }
// A signed comparison, which SSE2 has.
bool is_nan(std::uint32_t bits) { return static_cast<int>(magnitude(bits)) > int{kInfinity}; }
std::uint32_t flush(std::uint32_t bits) { return (bits & kInfinity) == 0 ? bits & kSign : bits; }

bool rounds_away(Rounding rounding, std::uint32_t bits) {
  return rounding == ((bits & kSign) != 0 ? Rounding::kDown : Rounding::kUp);
}

std::uint32_t add_nearest(std::uint32_t a, std::uint32_t b) {
  const std::uint32_t sum = bits_of(value(flush(a)) + value(flush(b)));
  return is_nan(sum) ? kNan : flush(sum);
}

// Corrects the host's nearest-even sum by its exact error, so the host's mode is never changed.
std::uint32_t add(std::uint32_t a, std::uint32_t b, Rounding rounding) {
  if (rounding == Rounding::kNearestEven) return add_nearest(a, b);
  const std::uint32_t large = flush(magnitude(a) < magnitude(b) ? b : a);
  const std::uint32_t small = flush(magnitude(a) < magnitude(b) ? a : b);
  const std::uint32_t sum = bits_of(value(large) + value(small));
  if (is_nan(sum)) return kNan;
  if (magnitude(large) == kInfinity) return sum;
  if (magnitude(sum) == 0) return rounding == Rounding::kDown ? (large | small) & kSign : sum;

  const bool away = rounds_away(rounding, sum);
  if (magnitude(sum) < kSmallestNormal) return (sum & kSign) | (away ? kSmallestNormal : 0);
  if (magnitude(sum) == kInfinity) return away ? sum : sum - 1;
  const std::uint32_t error = bits_of(value(small) - (value(sum) - value(large)));
  if (magnitude(error) == 0) return sum;
  const bool fell_short = ((error ^ sum) & kSign) == 0;
  if (fell_short) return away ? sum + 1 : sum;
  return away ? sum : sum - 1;
}

// Drops the low `shift` bits of `fraction`, the magnitude of the number `bits`.
std::uint32_t round_off(std::uint32_t fraction, unsigned shift, Rounding rounding,
                        std::uint32_t bits) {
  const std::uint32_t unit = 1U << shift;
  if (rounding == Rounding::kNearestEven) {
    return (fraction + unit / 2 - 1 + (fraction >> shift & 1)) >> shift;
  }
  return (fraction + (rounds_away(rounding, bits) ? unit - 1 : 0)) >> shift;
}

struct Fp32 {
  using Bits = std::uint32_t;
  static std::uint32_t widen(Bits bits) { return bits; }
  static Bits narrow(std::uint32_t bits, Rounding /*rounding*/) { return bits; }
};

struct Bf16 {
  using Bits = std::uint16_t;
  static std::uint32_t widen(Bits bits) { return std::uint32_t{bits} << 16; }
  static std::uint32_t widen_flushed(Bits bits) { return flush(widen(bits)); }
  static Bits narrow(std::uint32_t bits, Rounding rounding) {
    if (is_nan(bits)) return kNan16;
    return static_cast<Bits>((bits & kSign) >> 16 | round_off(magnitude(bits), 16, rounding, bits));
  }
};

struct Fp16 {
  using Bits = std::uint16_t;
  static constexpr std::uint32_t kRebias = (127 - 15) << 23;

  static std::uint32_t widen(Bits bits) {
    const std::uint32_t sign = std::uint32_t{bits} << 16 & kSign;
    const std::uint32_t rest = bits & 0x7FFFU;
    if (rest >= kFp16Infinity) return sign | kInfinity | rest << 13;
    if (rest < 0x400) return sign | bits_of(static_cast<float>(rest) * 0x1p-24F);
    return sign | ((rest << 13) + kRebias);
  }
  static std::uint32_t widen_flushed(Bits bits) {
    return (bits & kFp16Infinity) == 0 ? widen(bits) & kSign : widen(bits);
  }
  static Bits narrow(std::uint32_t bits, Rounding rounding) {
    if (is_nan(bits)) return kNan16;
    const std::uint32_t size = magnitude(bits);
    std::uint32_t rest = kFp16Infinity;
    if (size < kRebias + kSmallestNormal) {  // a denormal, in units of 2^-24
      const std::uint32_t fraction = size % kSmallestNormal + (size != 0 ? kSmallestNormal : 0);
      rest = round_off(fraction, std::min(126 - (size >> 23), 26U), rounding, bits);
    } else if (size != kInfinity) {
      const bool overflows = rounding == Rounding::kNearestEven || rounds_away(rounding, bits);
      rest = std::min(round_off(size - kRebias, 13, rounding, bits),
                      overflows ? kFp16Infinity : kFp16Infinity - 1U);
    }
    return static_cast<Bits>((bits & kSign) >> 16 | rest);
  }
};

// Whole blocks go through local copies, which cannot alias, so that the compiler vectorises them.
template <class To, class From, class Combine>
[[gnu::always_inline]] inline void each_element(Destination destination, Source source,
                                                Combine combine) {
  constexpr std::size_t kBlock = 8;
  const std::size_t count = std::min(destination.size() / sizeof(To), source.size() / sizeof(From));
  std::size_t done = 0;
  const auto step = [&]<std::size_t kCount>() __attribute__((always_inline)) {
    std::array<To, kCount> to;
    std::array<From, kCount> from;
    std::memcpy(to.data(), &destination[done * sizeof(To)], sizeof to);
    std::memcpy(from.data(), &source[done * sizeof(From)], sizeof from);
    for (std::size_t i = 0; i < kCount; ++i) to[i] = combine(to[i], from[i]);
    std::memcpy(&destination[done * sizeof(To)], to.data(), sizeof to);
  };
  for (; done + kBlock <= count; done += kBlock) step.template operator()<kBlock>();
  for (; done < count; ++done) step.template operator()<1>();
}

template <class T>
void reduce_integers(Operation operation, Destination destination, Source source) {
  const auto saturate = [](std::int64_t exact) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(std::clamp<std::int64_t>(exact, Limits::min(), Limits::max()));
  };
  each_element<T, T>(destination, source, [&](T old, T incoming) {
    switch (operation) {
      case Operation::kAdd:
        return saturate(std::int64_t{old} + incoming);
      case Operation::kSubtract:
        return saturate(std::int64_t{old} - incoming);
      case Operation::kMin:
        return std::min(old, incoming);
      case Operation::kMax:
        return std::max(old, incoming);
      case Operation::kConvert:
        return incoming;
    }
    return old;
  });
}

// Rounding twice, to FP32 and then to 16 bits, gives what rounding once would: FP32 has at least
// twice their precision and two bits more.
template <class Format>
typename Format::Bits combine_floats(const Reduction& reduction, typename Format::Bits old,
                                     typename Format::Bits incoming) {
  const std::uint32_t a = Format::widen(old);
  const std::uint32_t b = Format::widen(incoming);
  switch (reduction.operation) {
    case Operation::kAdd:
      return Format::narrow(add(a, b, reduction.rounding), reduction.rounding);
    case Operation::kSubtract:
      return Format::narrow(add(a, b ^ kSign, reduction.rounding), reduction.rounding);
    case Operation::kMin:
      return value(a) < value(b) ? old : incoming;
    case Operation::kMax:
      return value(a) > value(b) ? old : incoming;
    case Operation::kConvert:
      return incoming;
  }
  return old;
}

template <class Format>
void reduce_floats(const Reduction& reduction, Destination destination, Source source) {
  using Bits = typename Format::Bits;
  each_element<Bits, Bits>(destination, source, [&](Bits old, Bits incoming) {
    return combine_floats<Format>(reduction, old, incoming);
  });
}

template <class Format>
void reduce_widened(const Reduction& reduction, Destination destination, Source source) {
  each_element<std::uint32_t, std::uint16_t>(
      destination, source, [&](std::uint32_t old, std::uint16_t incoming) {
        return combine_floats<Fp32>(reduction, old, Format::widen_flushed(incoming));
      });
}

// Every byte of an all-reduce passes through here.
__attribute__((target_clones("avx2", "default"))) void add_fp32_nearest(Destination destination,
                                                                        Source source) {
  each_element<std::uint32_t, std::uint32_t>(
      destination, source, [](std::uint32_t a, std::uint32_t b) { return add_nearest(a, b); });
}

template <class Format>
void narrow_all(Destination destination, Source source) {
  each_element<std::uint16_t, std::uint32_t>(destination, source,
                                             [](std::uint16_t /*old*/, std::uint32_t bits) {
                                               return Format::narrow(bits, Rounding::kNearestEven);
                                             });
}

}  // namespace

std::uint32_t element_bytes(Type type) {
  switch (type) {
    case Type::kInt8:
    case Type::kUint8:
      return 1;
    case Type::kInt16:
    case Type::kUint16:
    case Type::kBf16:
    case Type::kFp16:
    case Type::kFp16ToFp32:
    case Type::kBf16ToFp32:
      return 2;
    case Type::kInt32:
    case Type::kUint32:
    case Type::kFp32:
      return 4;
  }
  return 0;
}

bool widens(Type type) { return type == Type::kFp16ToFp32 || type == Type::kBf16ToFp32; }

void reduce(const Reduction& reduction, Destination destination, Source source) {
  switch (reduction.type) {
    case Type::kInt8:
      return reduce_integers<std::int8_t>(reduction.operation, destination, source);
    case Type::kInt16:
      return reduce_integers<std::int16_t>(reduction.operation, destination, source);
    case Type::kInt32:
      return reduce_integers<std::int32_t>(reduction.operation, destination, source);
    case Type::kUint8:
      return reduce_integers<std::uint8_t>(reduction.operation, destination, source);
    case Type::kUint16:
      return reduce_integers<std::uint16_t>(reduction.operation, destination, source);
    case Type::kUint32:
      return reduce_integers<std::uint32_t>(reduction.operation, destination, source);
    case Type::kBf16:
      return reduce_floats<Bf16>(reduction, destination, source);
    case Type::kFp16:
      return reduce_floats<Fp16>(reduction, destination, source);
    case Type::kFp32:
      if (reduction.operation == Operation::kAdd && reduction.rounding == Rounding::kNearestEven) {
        return add_fp32_nearest(destination, source);
      }
      return reduce_floats<Fp32>(reduction, destination, source);
    case Type::kFp16ToFp32:
      return reduce_widened<Fp16>(reduction, destination, source);
    case Type::kBf16ToFp32:
      return reduce_widened<Bf16>(reduction, destination, source);
  }
}

void down_convert(DownConvert format, Destination destination, Source fp32_source) {
  if (format == DownConvert::kToFp16) return narrow_all<Fp16>(destination, fp32_source);
  if (format == DownConvert::kToBf16) return narrow_all<Bf16>(destination, fp32_source);
  each_element<std::uint32_t, std::uint32_t>(
      destination, fp32_source, [](std::uint32_t /*old*/, std::uint32_t bits) { return bits; });
}

}  // namespace hblsim
