// Numbers as programs and spreadsheets print them.
#pragma once

#include <optional>
#include <string>

#include "cli/pattern.h"

namespace hblsim::cli {

// `text` with a decimal point and no marks between thousands. Empty if it is not a number, or could
// be either of two, as "1,234" could.
std::optional<std::string> plain_number(const std::string& text);

// What a line of a program's output gives.
struct Reading {
  std::string text{};  // empty if it is refused
  std::string unit{};
  std::string doubt{};  // why it is refused, or what else it could be
};

// The rate or time at the end of `line`, with which hbl_perf closes.
std::optional<Reading> read_headline(std::string line);

// The first group of `pattern`. If the match starts or ends inside a number, all of that number.
std::optional<Reading> read_figure(const Pattern& pattern, const std::string& line);

}  // namespace hblsim::cli
