// Figures that programs print.
#pragma once

#include <regex.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/options.h"

namespace hblsim::cli {

// A POSIX extended regular expression.
class Pattern {
 public:
  // Throws std::invalid_argument.
  explicit Pattern(const std::string& expression);

  std::size_t groups() const { return compiled_->re_nsub; }
  // The groups of the first match in `line`; empty if there is none.
  Words match(const std::string& line) const;
  // Those of the last line that matches.
  Words last_match(const std::filesystem::path& file) const;

 private:
  std::shared_ptr<regex_t> compiled_;
};

struct Headline {
  std::string number;
  std::string unit;
};

// The rate or time at the end of a line, with which hbl_perf closes.
std::optional<Headline> find_headline(const std::filesystem::path& output);

}  // namespace hblsim::cli
