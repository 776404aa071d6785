// The reference shares no method with the model: it decodes with ldexp, adds under the host's
// rounding modes, and narrows by searching the format's values.
#include "sim/memory/reduction.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>
#include <cstring>
#include <random>

namespace hblsim {
namespace {

using formats::reduction::DownConvert;
using formats::reduction::Operation;
using formats::reduction::Rounding;
using formats::reduction::Type;
using Real = long double;
using Words = std::vector<std::uint32_t>;

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool flushes;

  unsigned bytes() const { return (1 + exponent_bits + fraction_bits) / 8; }
  std::uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
  std::uint32_t least_normal() const { return 1U << fraction_bits; }
  std::uint32_t infinity() const { return sign() - least_normal(); }

  // Infinity counts as the next power of two, which is what rounding wants.
  Real size(std::uint32_t code) const {
    const int exponent = static_cast<int>(code >> fraction_bits);
    return std::ldexp(Real(code % least_normal() + (exponent != 0 ? least_normal() : 0)),
                      std::max(exponent, 1) - ((1 << (exponent_bits - 1)) - 1) - fraction_bits);
  }
  Real decode(std::uint32_t bits, bool flush) const {
    const std::uint32_t code = bits & (sign() - 1);
    if (code > infinity()) return NAN;
    const Real result = code == infinity()               ? INFINITY
                        : flush && code < least_normal() ? 0
                                                         : size(code);
    return (bits & sign()) != 0 ? -result : result;
  }
  std::uint32_t encode(Real x, Rounding rounding, bool flush) const {
    if (std::isnan(x)) return sign() - 1;
    const std::uint32_t negative = std::signbit(x) ? sign() : 0;
    if (std::isinf(x)) return negative | infinity();
    const bool away = rounding == (negative != 0 ? Rounding::kDown : Rounding::kUp);
    x = std::abs(x);
    if (flush && x != 0 && x < size(least_normal())) return negative | (away ? least_normal() : 0);
    std::uint32_t below = 0;
    for (std::uint32_t step = sign() / 2; step != 0; step /= 2) {
      if (below + step < infinity() && size(below + step) <= x) below += step;
    }
    const Real middle = (size(below) + size(below + 1)) / 2;
    const bool up = rounding == Rounding::kNearestEven
                        ? x > middle || (x == middle && below % 2 != 0)
                        : away && x > size(below);
    return negative | (below + (up ? 1 : 0));
  }
  Words edges() const {
    const std::uint32_t one = infinity() / 2 & infinity();
    Words words;
    for (const std::uint32_t code :
         {0U, 1U, least_normal() - 1, least_normal(), least_normal() + 1, one, one + 1, one - 1,
          one - (fraction_bits + 1) * least_normal(), infinity() - 1, infinity(), infinity() + 1}) {
      words.insert(words.end(), {code, code | sign()});
    }
    return words;
  }
};

constexpr Format kFp32{8, 23, true};
constexpr Format kBf16{8, 7, true};
constexpr Format kFp16{5, 10, false};
constexpr std::array kOperations{Operation::kAdd, Operation::kSubtract, Operation::kMin,
                                 Operation::kMax, Operation::kConvert};

auto seeded(unsigned seed) {
  return [engine = std::mt19937(seed)]() mutable { return static_cast<std::uint32_t>(engine()); };
}

// One byte in, so that nothing is aligned.
std::vector<std::uint8_t> pack(const Words& words, unsigned bytes) {
  std::vector<std::uint8_t> buffer(1 + words.size() * bytes);
  for (std::size_t i = 0; i < words.size(); ++i)
    std::memcpy(&buffer[1 + i * bytes], &words[i], bytes);
  return buffer;
}

std::uint32_t word_at(const std::vector<std::uint8_t>& buffer, std::size_t i, unsigned bytes) {
  std::uint32_t word = 0;
  std::memcpy(&word, &buffer[1 + i * bytes], bytes);
  return word;
}

std::uint32_t reference(const Format& to, const Format& from, const Reduction& how,
                        std::uint32_t old, std::uint32_t incoming) {
  if (to.bytes() != from.bytes()) {
    incoming = to.encode(from.decode(incoming, true), Rounding::kNearestEven, false);
  }
  switch (how.operation) {
    case Operation::kMin:
      return to.decode(old, false) < to.decode(incoming, false) ? old : incoming;
    case Operation::kMax:
      return to.decode(old, false) > to.decode(incoming, false) ? old : incoming;
    case Operation::kConvert:
      return incoming;
    default:
      break;
  }
  const volatile Real a = to.decode(old, to.flushes);
  const volatile Real b = to.decode(incoming, to.flushes);
  std::fesetround(std::array{FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD,
                             FE_DOWNWARD}[static_cast<unsigned>(how.rounding)]);
  const volatile Real sum = how.operation == Operation::kAdd ? a + b : a - b;
  std::fesetround(FE_TONEAREST);
  return to.encode(sum, how.rounding, to.flushes);
}

void check_floats(Type type, const Format& to, const Format& from) {
  Words olds;
  Words incomings;
  for (const std::uint32_t a : to.edges()) {
    for (const std::uint32_t b : from.edges()) {
      olds.push_back(a);
      incomings.push_back(b);
    }
  }
  auto random = seeded(1);
  for (int i = 0; i < 4001; ++i) {
    incomings.push_back(random() & (2 * from.sign() - 1));
    // Half of the pairs lie close together, where carries and cancellation happen.
    const std::uint32_t near =
        to.encode(from.decode(incomings.back(), false), Rounding::kNearestEven, false) ^
        (random() & (to.sign() | (8 * to.least_normal() - 1)));
    olds.push_back(i % 2 != 0 ? near : random() & (2 * to.sign() - 1));
  }
  ASSERT_EQ(element_bytes(type), from.bytes());
  ASSERT_EQ(widens(type), to.bytes() != from.bytes());

  const auto source = pack(incomings, from.bytes());
  for (const Operation operation : kOperations) {
    for (unsigned rounding = 0; rounding < 4; ++rounding) {
      const Reduction how{type, operation, static_cast<Rounding>(rounding)};
      const bool selects = operation != Operation::kAdd && operation != Operation::kSubtract;
      auto destination = pack(olds, to.bytes());
      reduce(how, std::span(destination).subspan(1), std::span(source).subspan(1));
      for (std::size_t i = 0; i < olds.size(); ++i) {
        std::uint32_t got = word_at(destination, i, to.bytes());
        // Nothing says which NaN a widened NaN is.
        if (widens(type) && selects && std::isnan(to.decode(got, false))) got = to.sign() - 1;
        ASSERT_EQ(got, reference(to, from, how, olds[i], incomings[i]))
            << std::hex << olds[i] << " op " << static_cast<int>(operation) << " " << incomings[i]
            << " rounding " << rounding;
      }
    }
  }
}

TEST(Reduction, Fp32) { check_floats(Type::kFp32, kFp32, kFp32); }
TEST(Reduction, Bf16) { check_floats(Type::kBf16, kBf16, kBf16); }
TEST(Reduction, Fp16) { check_floats(Type::kFp16, kFp16, kFp16); }
TEST(Reduction, Bf16Widened) { check_floats(Type::kBf16ToFp32, kFp32, kBf16); }
TEST(Reduction, Fp16Widened) { check_floats(Type::kFp16ToFp32, kFp32, kFp16); }

TEST(Reduction, IntegersSaturate) {
  auto random = seeded(2);
  for (unsigned code = 0; code < 6; ++code) {
    const unsigned bytes = 1U << code % 3;
    const std::int64_t span = std::int64_t{1} << 8 * bytes;
    const std::int64_t least = code < 3 ? -span / 2 : 0;
    const std::int64_t most = least + span - 1;
    std::vector<std::int64_t> a{least, least, most, most, 0};
    std::vector<std::int64_t> b{least, most, least, most, least};
    while (a.size() < 1001) {
      a.push_back(least + static_cast<std::int64_t>(random() % span));
      b.push_back(least + static_cast<std::int64_t>(random() % span));
    }
    ASSERT_EQ(element_bytes(static_cast<Type>(code)), bytes);
    const auto source = pack({b.begin(), b.end()}, bytes);
    for (std::size_t op = 0; op < kOperations.size(); ++op) {
      auto destination = pack({a.begin(), a.end()}, bytes);
      reduce({static_cast<Type>(code), kOperations[op], static_cast<Rounding>(code % 4)},
             std::span(destination).subspan(1), std::span(source).subspan(1));
      for (std::size_t i = 0; i < a.size(); ++i) {
        const std::int64_t exact = std::array{a[i] + b[i], a[i] - b[i], std::min(a[i], b[i]),
                                              std::max(a[i], b[i]), b[i]}[op];
        ASSERT_EQ(word_at(destination, i, bytes), std::clamp(exact, least, most) & (span - 1))
            << "type " << code << ": " << a[i] << " op " << op << " " << b[i];
      }
    }
  }
}

TEST(Reduction, DownConversionRoundsToNearestEvenInPlace) {
  Words words = kFp32.edges();
  auto random = seeded(3);
  for (int i = 0; i < 20'001; ++i) words.push_back(random() & (i % 2 != 0 ? ~0U : ~0xFFFU));
  for (const DownConvert choice : {DownConvert::kToFp16, DownConvert::kToBf16}) {
    const Format& format = choice == DownConvert::kToFp16 ? kFp16 : kBf16;
    auto buffer = pack(words, 4);
    const auto all = std::span(buffer).subspan(1);
    down_convert(choice, all.first(all.size() / 2), all);
    for (std::size_t i = 0; i < words.size(); ++i) {
      ASSERT_EQ(word_at(buffer, i, 2),
                format.encode(kFp32.decode(words[i], false), Rounding::kNearestEven, false))
          << std::hex << words[i];
    }
  }
}

TEST(Reduction, LeavesPartialElementsAndUndefinedTypesAlone) {
  std::vector<std::uint8_t> destination(7, 1);
  const std::vector<std::uint8_t> source(7, 2);
  reduce({static_cast<Type>(9), Operation::kAdd, Rounding::kUp}, destination, source);
  reduce({Type::kUint32, Operation::kAdd, Rounding::kUp}, destination, source);
  EXPECT_EQ(destination, (std::vector<std::uint8_t>{3, 3, 3, 3, 1, 1, 1}));
  EXPECT_EQ(element_bytes(static_cast<Type>(9)), 0U);
}

}  // namespace
}  // namespace hblsim
