// Reductions, on the host's own floating-point unit.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "testbench/stress/reference/entry.h"

namespace hblsim::stress::reference {
namespace {

enum Operation : unsigned { kAdd = 0, kSubtract = 1, kMin = 2, kMax = 3 };
enum Rounding : unsigned { kNearestEven = 0, kTowardZero = 1, kUp = 2, kDown = 3 };

struct Format {
  int exponent_bits;
  int fraction_bits;

  int top() const { return (1 << exponent_bits) - 1; }
  int bias() const { return top() / 2; }
  std::uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }

  std::optional<double> decode(std::uint32_t bits) const {
    const int exponent = static_cast<int>(bits >> fraction_bits) & top();
    const std::uint32_t fraction = bits & ((1U << fraction_bits) - 1);
    if (exponent == top() || (exponent == 0 && fraction != 0)) return std::nullopt;
    const double size =
        exponent == 0 ? 0 : std::ldexp(1 + std::ldexp(fraction, -fraction_bits), exponent - bias());
    return (bits & sign()) != 0 ? -size : size;
  }

  std::optional<std::uint32_t> encode(double value, unsigned rounding) const {
    const std::uint32_t negative = std::signbit(value) ? sign() : 0;
    if (value == 0) return negative;
    if (!std::isfinite(value)) return std::nullopt;
    const int exponent = std::ilogb(value);
    const double scaled = std::ldexp(value, fraction_bits - exponent);
    const double whole = std::array{std::nearbyint(scaled), std::trunc(scaled), std::ceil(scaled),
                                    std::floor(scaled)}[rounding];
    // The last binade is left out, where rounding decides whether a sum overflows.
    if (exponent + bias() < 1 || exponent + bias() >= top() - 1) return std::nullopt;
    return negative + ((exponent + bias() - 1) << fraction_bits) +
           static_cast<std::uint32_t>(std::abs(whole));
  }
};

constexpr Format kFp32{8, 23};
constexpr Format kBf16{8, 7};
constexpr Format kFp16{5, 10};

double add_in_fp32(double a, double b, unsigned rounding) {
  const volatile auto first = static_cast<float>(a);
  const volatile auto second = static_cast<float>(b);
  std::fesetround(std::array{FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD}[rounding]);
  const volatile float sum = first + second;
  std::fesetround(FE_TONEAREST);
  return sum;
}

template <class Number>
Number choose(unsigned operation, Number target, Number source) {
  const bool keep =
      (operation == kMin && target < source) || (operation == kMax && target > source);
  return keep ? target : source;
}

std::uint32_t apply_to_integers(const Arithmetic& how, std::uint32_t target, std::uint32_t source) {
  const std::int64_t span = std::int64_t{1} << 8 * how.source_bytes();
  const std::int64_t lowest = how.type < 3 ? -span / 2 : 0;
  const std::int64_t highest = lowest + span - 1;
  const std::int64_t a = target > highest ? target - span : target;
  const std::int64_t b = source > highest ? source - span : source;
  std::int64_t result = choose(how.operation, a, b);
  if (how.operation == kAdd) result = a + b;
  if (how.operation == kSubtract) result = a - b;
  return static_cast<std::uint32_t>(std::clamp(result, lowest, highest));
}

}  // namespace

unsigned Arithmetic::source_bytes() const {
  return std::array<unsigned, 16>{1, 2, 4, 1, 2, 4, 2, 4, 2, 0, 0, 0, 2, 2, 0, 0}[type];
}

std::optional<std::uint32_t> Arithmetic::apply(std::uint32_t target, std::uint32_t source) const {
  if (type < 6) return apply_to_integers(*this, target, source);
  const Format from = type == 7 ? kFp32 : (type == 6 || type == 0xD ? kBf16 : kFp16);
  const Format to = widens() ? kFp32 : from;
  const auto a = to.decode(target);
  const auto b = from.decode(source);
  if (!a || !b) return std::nullopt;
  if (operation > kSubtract) return to.encode(choose(operation, *a, *b), kNearestEven);
  return to.encode(add_in_fp32(*a, operation == kAdd ? *b : -*b, rounding), rounding);
}

std::optional<std::uint32_t> narrow_fp32(std::uint32_t fp32, bool to_bf16) {
  const auto value = kFp32.decode(fp32);
  return value ? (to_bf16 ? kBf16 : kFp16).encode(*value, kNearestEven) : std::nullopt;
}

}  // namespace hblsim::stress::reference
