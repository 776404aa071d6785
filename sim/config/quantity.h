// Numbers with units, such as "1.5 us", "64KiB" and "0x40". Letter case does not matter.
// Every parser throws std::invalid_argument, saying what it would accept.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/time.h"

namespace hblsim {

enum class Unit : std::uint8_t { kCount, kCycles, kNanoseconds, kBytes, kGbps, kMegahertz };

// The unit that a key such as "pcie.latency_ns" ends in.
Unit unit_of_key(std::string_view key);
// As a listing shows it; empty for a count.
std::string_view unit_name(Unit unit);

// The value in `unit`, which a bare number is taken to have. It is finite and not negative.
// A long double holds every 64-bit integer exactly.
long double parse_quantity(std::string_view text, Unit unit);
std::uint64_t parse_whole(std::string_view text, Unit unit = Unit::kCount);
// A whole number below `limit`; `what` names it in the refusal.
unsigned parse_index(std::string_view what, std::string_view text, std::uint64_t limit);
// Such numbers and their ranges, as in "0-3,8".
std::vector<unsigned> parse_indices(std::string_view what, std::string_view text,
                                    std::uint64_t limit);
// From 0 to 1, written as "0.05" or "5%".
double parse_share(std::string_view text);
bool parse_bool(std::string_view text);
// Needs a unit, unless it is zero.
Time parse_duration(std::string_view text);

// In the largest unit that leaves at least 1, to four figures.
std::string format_duration(Time span);

}  // namespace hblsim
