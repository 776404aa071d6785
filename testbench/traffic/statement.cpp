#include "testbench/traffic/statement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "testbench/traffic/traffic.h"

namespace hblsim::stress {
namespace {

std::string_view key_of(std::string_view word) { return word.substr(0, word.find('=')); }

bool same_letters(std::string_view word, std::string_view lower) {
  return word.size() == lower.size() && lower_case(word) == lower;
}

void check_first_line(const std::vector<std::string_view>& words) {
  const std::vector<std::string_view> wanted = words_of(kFirstLine);
  if (words.size() == 2 && lower_case(words[0]) == wanted[0]) {
    if (words[1] == wanted[1]) return;
    throw std::invalid_argument(fmt::format(
        "the file has version {}, and this hblsim reads version {}", words[1], wanted[1]));
  }
  throw std::invalid_argument(fmt::format("a traffic file starts with the line '{}'", kFirstLine));
}

}  // namespace

std::vector<std::string_view> words_of(std::string_view line) {
  constexpr std::string_view kSpaces = " \t\r";
  line = line.substr(0, line.find('#'));
  std::vector<std::string_view> words;
  for (std::size_t end = 0;;) {
    const std::size_t start = line.find_first_not_of(kSpaces, end);
    if (start == std::string_view::npos) return words;
    end = line.find_first_of(kSpaces, start);
    words.push_back(line.substr(start, end - start));
  }
}

void Statement::for_each(std::string_view text, std::string_view name,
                         const std::function<void(Statement&)>& take) {
  unsigned number = 0;
  bool begun = false;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const Names words = words_of(line);
    if (words.empty()) continue;
    blame(fmt::format("{}:{}", name, number), [&] {
      if (!std::exchange(begun, true)) return check_first_line(words);
      Statement statement;
      statement.line_ = number;
      statement.verb_ = lower_case(words[0]);
      statement.words_.assign(words.begin() + 1, words.end());
      take(statement);
      statement.refuse_rest();
    });
  }
  if (!begun) blame(name, [] { check_first_line({}); });
}

std::string_view Statement::subject(std::string_view what) {
  if (words_.empty()) throw std::invalid_argument(fmt::format("'{}' needs {}", verb_, what));
  const std::string_view first = words_.front();
  words_.erase(words_.begin());
  return first;
}

bool Statement::has(std::string_view key, std::size_t skipped) const {
  for (std::size_t i = skipped; i < words_.size(); ++i) {
    if (same_letters(key_of(words_[i]), key)) return true;
  }
  return false;
}

std::optional<std::string_view> Statement::text(std::string_view key) {
  if (std::ranges::count(withheld_, key) + std::ranges::count(asked_, key) == 0)
    asked_.emplace_back(key);
  std::optional<std::string_view> value;
  std::erase_if(words_, [&](std::string_view word) {
    if (!same_letters(key_of(word), key)) return false;
    value = word.substr(std::min(word.size(), key.size() + 1));
    return true;
  });
  return value;
}

bool Statement::flag(std::string_view key) {
  const auto value = text(key);
  return value && (value->empty() || blame(key, [&] { return parse_bool(*value); }));
}

std::optional<std::uint64_t> Statement::number(std::string_view key, std::uint64_t min,
                                               std::uint64_t max) {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const std::uint64_t parsed = blame(key, [&] { return parse_whole(*value, Unit::kBytes); });
  if (parsed >= min && parsed <= max) return parsed;
  throw std::invalid_argument(fmt::format("{} takes {} to {}, not {}", key, min, max, *value));
}

std::optional<Time> Statement::duration(std::string_view key) {
  const auto value = text(key);
  if (!value) return std::nullopt;
  const Time parsed = blame(key, [&] { return parse_duration(*value); });
  if (parsed <= std::chrono::seconds(100)) return parsed;
  throw std::invalid_argument(fmt::format("{} takes at most 100 s, not {}", key, *value));
}

std::optional<std::size_t> Statement::choice(std::string_view key, const Names& names) {
  const auto value = text(key);
  if (!value) return std::nullopt;
  return choose(key, *value, names);
}

Statement::Names Statement::take_starting(std::string_view prefix) {
  Names taken;
  std::erase_if(words_, [&](std::string_view word) {
    const bool starts = same_letters(word.substr(0, prefix.size()), prefix);
    if (starts) taken.push_back(word);
    return starts;
  });
  return taken;
}

void Statement::refuse_rest() const {
  if (words_.empty()) return;
  const std::string_view key = key_of(words_.front());
  std::string hint = did_you_mean(key, {asked_.begin(), asked_.end()});
  if (hint.empty() && !asked_.empty()) hint = fmt::format("; it takes {}", fmt::join(asked_, ", "));
  throw std::invalid_argument(fmt::format("'{}' takes no '{}'{}", verb_, key, hint));
}

}  // namespace hblsim::stress
