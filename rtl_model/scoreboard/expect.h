// How a scoreboard says that the RTL is wrong.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "formats/field.h"

namespace hblsim::rtl {

struct Difference {
  std::string field;
  std::string expected;
  std::string actual;
};

[[noreturn]] void differ(std::string_view field, std::uint64_t expected, std::uint64_t actual);

inline void expect(std::string_view field, std::uint64_t expected, std::uint64_t actual) {
  if (expected != actual) differ(field, expected, actual);
}

// For a channel that may speak only when something is `due`.
inline void expect_due(std::string_view valid, bool due) { expect(valid, due ? 1 : 0, 1); }

struct NamedField {
  std::string_view name;
  formats::Field bits;
};

// Blames the first of `fields` that differs, or else the whole of up to 64 bits, or else the lowest
// 32-bit word that differs.
void expect_bytes(std::string_view port, std::span<const std::uint8_t> expected,
                  std::span<const std::uint8_t> actual,
                  std::initializer_list<NamedField> fields = {});

}  // namespace hblsim::rtl
