#include "rtl_model/scoreboard/expect.h"

#include <fmt/core.h>

#include <algorithm>

namespace hblsim::rtl {

void differ(std::string_view field, std::uint64_t expected, std::uint64_t actual) {
  throw Difference{std::string(field), fmt::format("{:#x}", expected),
                   fmt::format("{:#x}", actual)};
}

void expect_bytes(std::string_view port, std::span<const std::uint8_t> expected,
                  std::span<const std::uint8_t> actual, std::initializer_list<NamedField> fields) {
  if (std::equal(expected.begin(), expected.end(), actual.begin())) return;
  const auto check = [&](formats::Field bits, const std::string& remark) {
    expect(fmt::format("{}[{}:{}]{}", port, bits.lsb + bits.width - 1, bits.lsb, remark),
           formats::get(expected, bits), formats::get(actual, bits));
  };
  for (const NamedField& field : fields) check(field.bits, fmt::format(" ({})", field.name));
  const auto bits = static_cast<unsigned>(8 * expected.size());
  if (bits <= 64) expect(port, formats::get(expected, {0, bits}), formats::get(actual, {0, bits}));
  for (unsigned lsb = 0; lsb < bits; lsb += 32) check({lsb, std::min(32U, bits - lsb)}, "");
}

}  // namespace hblsim::rtl
