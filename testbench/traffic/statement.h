#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/core/time.h"

namespace hblsim::stress {

// The words of a line, up to any comment.
std::vector<std::string_view> words_of(std::string_view line);

// One line of a traffic file: VERB [SUBJECT] KEY=VALUE... FLAG... Each reader throws
// std::invalid_argument, and a key that nobody has asked for by the end is refused.
class Statement {
 public:
  using Names = std::vector<std::string_view>;

  // Checks the first line, then calls `take` for each later one that is not empty. An error gains
  // `name` and the line's number.
  static void for_each(std::string_view text, std::string_view name,
                       const std::function<void(Statement&)>& take);

  std::string_view verb() const { return verb_; }
  unsigned line() const { return line_; }
  std::string_view subject(std::string_view what);

  // Keeps `key` out of the hints.
  void withhold(std::string_view key) { withheld_.push_back(key); }
  // Among the words that are left, but for the first `skipped`.
  bool has(std::string_view key, std::size_t skipped = 0) const;

  // Of a key that is given twice, the later value counts.
  std::optional<std::string_view> text(std::string_view key);
  bool flag(std::string_view key);
  std::optional<std::uint64_t> number(std::string_view key, std::uint64_t min, std::uint64_t max);
  std::optional<Time> duration(std::string_view key);
  std::optional<std::size_t> choice(std::string_view key, const Names& names);

  // Leaves `target` as it is if the key is absent.
  template <class T>
  void read(std::string_view key, T& target, std::uint64_t min, std::uint64_t max) {
    if (const auto value = number(key, min, max)) target = static_cast<T>(*value);
  }
  template <class Enum>
  void read(std::string_view key, Enum& target, const Names& names) {
    if (const auto index = choice(key, names)) target = static_cast<Enum>(*index);
  }

  // Takes the words that start with `prefix`, in order.
  Names take_starting(std::string_view prefix);
  void skip_rest() { words_.clear(); }

 private:
  void refuse_rest() const;

  unsigned line_ = 0;
  std::string verb_;
  Names words_;
  Names withheld_;
  std::vector<std::string> asked_;
};

}  // namespace hblsim::stress
