#include "sim/config/quantity.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "sim/config/text.h"

namespace hblsim {
namespace {

struct Suffix {
  Unit unit;
  std::string_view name;
  long double scale;
};

// The first of each unit is the unit itself. Letter case does not matter in these.
constexpr auto kSuffixes = std::to_array<Suffix>({
    {Unit::kCycles, "cycles", 1},
    {Unit::kNanoseconds, "ns", 1},
    {Unit::kNanoseconds, "ps", 1e-3L},
    {Unit::kNanoseconds, "us", 1e3L},
    {Unit::kNanoseconds, "ms", 1e6L},
    {Unit::kNanoseconds, "s", 1e9L},
    {Unit::kNanoseconds, "min", 60e9L},
    {Unit::kNanoseconds, "h", 3600e9L},
    {Unit::kBytes, "B", 1},
    {Unit::kBytes, "KiB", 0x1p10L},
    {Unit::kBytes, "MiB", 0x1p20L},
    {Unit::kBytes, "GiB", 0x1p30L},
    {Unit::kBytes, "K", 0x1p10L},
    {Unit::kBytes, "M", 0x1p20L},
    {Unit::kBytes, "G", 0x1p30L},
    {Unit::kBytes, "kB", 1e3L},
    {Unit::kBytes, "MB", 1e6L},
    {Unit::kBytes, "GB", 1e9L},
    {Unit::kGbps, "Gbps", 1},
    {Unit::kGbps, "Mbps", 1e-3L},
    {Unit::kGbps, "Tbps", 1e3L},
    {Unit::kGbps, "Gbit/s", 1},
    {Unit::kGbps, "Gbyte/s", 8},
    {Unit::kMegahertz, "MHz", 1},
    {Unit::kMegahertz, "GHz", 1e3L},
});

std::string accepted(Unit unit) {
  std::vector<std::string_view> names;
  for (const Suffix& suffix : kSuffixes) {
    if (suffix.unit == unit) names.push_back(suffix.name);
  }
  if (names.empty()) return "a number, not negative";
  if (unit == Unit::kGbps) names.insert(names.end(), {"Gb/s", "GB/s", "MiB/s"});
  return fmt::format("a number of zero or more, with one of the units {}", fmt::join(names, ", "));
}

// Of a rate whose letter case tells bits from bytes, as in "Gb/s", "MiB/sec" and "GBps". It does
// not in "gb/s" or "GBPS".
std::optional<long double> rate_scale(std::string_view written) {
  constexpr std::pair<std::string_view, long double> kPrefixes[] = {
      {"K", 1e-6L}, {"k", 1e-6L},           {"M", 1e-3L},           {"G", 1},
      {"T", 1e3L},  {"Ki", 0x1p10L / 1e9L}, {"Mi", 0x1p20L / 1e9L}, {"Gi", 0x1p30L / 1e9L}};
  const std::size_t letter = written.find_first_of("bB");
  if (letter == std::string_view::npos) return std::nullopt;
  const std::string_view per = written.substr(letter + 1);
  if (per != "ps" && per != "/s" && per != "/sec") return std::nullopt;
  const bool bytes = written[letter] == 'B';
  for (const auto& [prefix, scale] : kPrefixes) {
    const std::string_view given = written.substr(0, letter);
    if (given == prefix || (bytes && given == lower_case(prefix))) return scale * (bytes ? 8 : 1);
  }
  return std::nullopt;
}

std::optional<long double> scale_of(std::string_view written, Unit unit) {
  if (unit == Unit::kGbps) {
    if (const auto scale = rate_scale(written)) return scale;
  }
  std::string name = lower_case(written);
  // The micro sign, and the Greek letter that looks the same.
  if (name.starts_with("\u00B5") || name.starts_with("\u03BC")) name.replace(0, 2, "u");
  if (name.ends_with("sec")) name.resize(name.size() - 2);  // as in perftest's "usec"
  for (const Suffix& suffix : kSuffixes) {
    if (suffix.unit == unit && lower_case(suffix.name) == name) return suffix.scale;
  }
  return std::nullopt;
}

struct Quantity {
  long double value;
  bool has_unit;
};

Quantity read_quantity(std::string_view text, Unit unit) {
  std::string digits(trim(text));
  std::erase(digits, '_');
  char* end = nullptr;
  const long double number = std::strtold(digits.c_str(), &end);
  const std::string_view written = trim(std::string_view(digits).substr(end - digits.c_str()));
  const auto scale = written.empty() ? 1 : scale_of(written, unit);
  if (end != digits.c_str() && number >= 0 && scale && std::isfinite(number * *scale)) {
    return {std::abs(number) * *scale, !written.empty()};
  }
  throw std::invalid_argument(fmt::format("'{}' is not {}", text, accepted(unit)));
}

}  // namespace

Unit unit_of_key(std::string_view key) {
  const std::string_view last = key.substr(key.find_last_of("._") + 1);
  if (last == "ns") return Unit::kNanoseconds;
  if (last == "bytes") return Unit::kBytes;
  if (last == "gbps") return Unit::kGbps;
  if (last == "mhz") return Unit::kMegahertz;
  return last == "cycles" ? Unit::kCycles : Unit::kCount;
}

std::string_view unit_name(Unit unit) {
  const auto* found = std::ranges::find(kSuffixes, unit, &Suffix::unit);
  return found == kSuffixes.end() ? "" : found->name;
}

long double parse_quantity(std::string_view text, Unit unit) {
  return read_quantity(text, unit).value;
}

std::uint64_t parse_whole(std::string_view text, Unit unit) {
  const long double number = parse_quantity(text, unit);
  const long double whole = std::round(number);
  if (std::abs(number - whole) > 1e-6L || whole >= 0x1p64L) {
    throw std::invalid_argument(fmt::format("'{}' is not a whole number below 2^64", text));
  }
  return static_cast<std::uint64_t>(whole);
}

unsigned parse_index(std::string_view what, std::string_view text, std::uint64_t limit) {
  const std::uint64_t index = blame(what, [&] { return parse_whole(text); });
  if (index < limit) return static_cast<unsigned>(index);
  throw std::invalid_argument(
      fmt::format("{} {} is outside the range 0 to {}", what, index, limit - 1));
}

std::vector<unsigned> parse_indices(std::string_view what, std::string_view text,
                                    std::uint64_t limit) {
  constexpr std::size_t kMaxIndices = 1'000'000;
  std::vector<unsigned> indices;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string_view> ends = split(item, '-');
    const std::uint64_t first = parse_index(what, ends.front(), limit);
    const std::uint64_t last = parse_index(what, ends.back(), limit);
    if (ends.size() > 2 || last < first) {
      throw std::invalid_argument(fmt::format("'{}' is not a rising range, such as 2-5", item));
    }
    if (indices.size() + last - first >= kMaxIndices) {
      throw std::invalid_argument(fmt::format("'{}' has more than {} numbers", text, kMaxIndices));
    }
    for (std::uint64_t i = first; i <= last; ++i) indices.push_back(static_cast<unsigned>(i));
  }
  return indices;
}

double parse_share(std::string_view text) {
  const bool percent = text.ends_with('%');
  const long double share =
      parse_quantity(text.substr(0, text.size() - (percent ? 1 : 0)), Unit::kCount) /
      (percent ? 100 : 1);
  if (share <= 1) return static_cast<double>(share);
  throw std::invalid_argument(
      fmt::format("'{}' is above 1; write a share such as 0.05 or 5%", text));
}

bool parse_bool(std::string_view text) {
  return choose("truth value", text, {"false", "true", "off", "on", "no", "yes", "0", "1"}) % 2 !=
         0;
}

Time parse_duration(std::string_view text) {
  constexpr long double kMaxNs = 1000 * 3600e9L;
  const auto [ns, has_unit] = read_quantity(text, Unit::kNanoseconds);
  if (ns != 0 && !has_unit) {
    throw std::invalid_argument(
        fmt::format("'{0}' needs a unit, as in {0}us, {0}ms or {0}s", trim(text)));
  }
  if (ns > kMaxNs) throw std::invalid_argument(fmt::format("'{}' is over the limit, 1000h", text));
  return Time{std::llround(ns * 1e3L)};
}

std::string format_duration(Time span) {
  double number = to_ns(span);
  for (const char* unit : {"ns", "us", "ms"}) {
    if (number < 1000) return fmt::format("{:.4g} {}", number, unit);
    number /= 1000;
  }
  return fmt::format(fmt::runtime(number < 1000 ? "{:.4g} s" : "{:.0f} s"), number);
}

}  // namespace hblsim
