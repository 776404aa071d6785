#include "cli/printed_number.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace hblsim::cli {
namespace {

// Digits with any marks that may come between them, and an exponent.
const std::string kNumeral = "[-+]?[.]?[0-9]+([.,_'][0-9]+)*[.]?([eE][-+]?[0-9]+)?";
// No figure is longer, and a search costs the square of its text.
constexpr std::size_t kReach = 100;

bool matches(const Pattern& pattern, std::string_view text) {
  return !pattern.find(std::string(text)).empty();
}

void replace_all(std::string& text, const Pattern& pattern, std::string_view with) {
  for (auto found = pattern.find(text); !found.empty(); found = pattern.find(text)) {
    text.replace(found[1].data() - text.data(), found[1].size(), with);
  }
}

std::string in_plain_letters(std::string text) {
  static const std::string thin_space = "(\u00A0|\u2009|\u202F)";
  static const std::pair<Pattern, const char*> replacements[] = {
      {Pattern("(\x1B\\[[0-9;]*[mK])"), ""},  // a terminal's colours
      {Pattern("[0-9]" + thin_space + "[0-9]{3}"), "_"},
      {Pattern(thin_space), " "},
      {Pattern("(\u2212)"), "-"},
      {Pattern("(\u00B5|\u03BC)"), "u"}};
  for (const auto& [pattern, with] : replacements) replace_all(text, pattern, with);
  return text;
}

// A dash or a dot that follows a word, or another like it, is no part of the number.
std::string_view without_leader(std::string_view numeral, std::string_view line) {
  if (numeral.data() == line.data() || numeral.find_first_of("-+.") != 0) return numeral;
  const char before = *(numeral.data() - 1);
  const bool in_word = std::isalpha(static_cast<unsigned char>(before)) != 0;
  return numeral.substr(in_word || before == numeral[0] ? 1 : 0);
}

}  // namespace

std::optional<std::string> plain_number(const std::string& text) {
  static const Pattern plain(R"(^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$)");
  static const Pattern grouped(
      R"(^[-+]?[1-9][0-9]{0,2}((,[0-9]{3})+(,[0-9]{3}|\.[0-9]+)|([_'][0-9]{3})+(\.[0-9]+)?)$)");
  static const Pattern decimal_comma(R"(^[-+]?[1-9][0-9]{0,2}([._'][0-9]{3})+,[0-9]+$)");
  if (matches(plain, text)) return text;
  const bool comma = matches(decimal_comma, text);
  if (!comma && !matches(grouped, text)) return std::nullopt;
  std::string number = text;
  std::erase_if(number, [&](char c) { return c == '_' || c == '\'' || c == (comma ? '.' : ','); });
  std::ranges::replace(number, ',', '.');
  return number;
}

std::optional<Reading> read_headline(std::string line) {
  static const Pattern unit("([GM]i?[bB]/s|[num]s)[ \t]*$");
  static const Pattern numeral("(" + kNumeral +
                               "|nan|NaN|inf)( *(\u00B1|\\+/?-) *[0-9.]+)?[ \t]*$");
  // As in "0x10", "3-5", "1/2" and "10^3".
  static const Pattern more_of_it("[0-9]([A-Za-z]*|[/^])$");
  static const Pattern thousands("(^|[^0-9.,A-Za-z])([1-9][0-9]{0,2} [0-9]{3}(\\.[0-9]+)?)$");

  line = in_plain_letters(line.substr(line.size() - std::min(line.size(), kReach)));
  const auto units = unit.find(line);
  if (units.empty()) return std::nullopt;
  const std::string rest(line, 0, units[0].data() - line.data());
  const auto found = numeral.find(rest);
  if (found.empty()) return std::nullopt;

  const std::string_view digits = without_leader(found[1], rest);
  const std::string before(rest.data(), digits.data());
  const std::optional<std::string> number = plain_number(std::string(digits));
  if (!number || matches(more_of_it, before) || digits.size() > kReach / 2) {
    const std::string word = line.substr(before.find_last_of(" \t") + 1);
    return Reading{.doubt =
                       fmt::format("'{}' is not plainly one number; print it as 1234.5", word)};
  }
  Reading reading{*number, std::string(units[1])};
  if (const Words spaced = thousands.match(before + std::string(digits)); !spaced.empty()) {
    reading.doubt = fmt::format("'{}' is read as two numbers", spaced[1]);
  }
  return reading;
}

std::optional<Reading> read_figure(const Pattern& pattern, const std::string& line) {
  static const Pattern numeral(kNumeral);
  static const Pattern one_comma("^[-+]?[0-9]+,[0-9]+$");
  const auto found = pattern.find(line);
  if (found.empty()) return std::nullopt;
  const std::string_view group = found[1];
  const std::size_t first = group.data() - line.data();

  std::size_t start = first - std::min(first, kReach);
  for (std::string rest; start <= first && !group.empty();) {
    rest = line.substr(start, first - start + group.size() + kReach);
    const auto next = numeral.find(rest);
    if (next.empty()) break;
    start += next[0].data() - rest.data();
    const std::string_view whole =
        without_leader(std::string_view(line).substr(start, next[0].size()), line);
    start += next[0].size();
    if (whole.begin() > group.begin() || whole.end() < group.end()) continue;

    // What the expression itself matches beside the group, it means to leave out.
    const bool cut = (whole.begin() < group.begin() && group.begin() == found[0].begin()) ||
                     (whole.end() > group.end() && group.end() == found[0].end());
    const std::string text(whole);
    const std::optional<std::string> number = plain_number(text);
    if (!cut || text.ends_with('.') || (!number && !matches(one_comma, text))) break;
    if (text.find(',') == std::string::npos) return Reading{*number};
    return Reading{.doubt =
                       fmt::format("'{}' may be one number, of which the expression takes only "
                                   "'{}'; put the comma in the expression",
                                   text, group)};
  }
  return Reading{std::string(group)};
}

}  // namespace hblsim::cli
