#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"

namespace hblsim::cli {

// A POSIX extended regular expression.
class Pattern {
 public:
  // Throws std::invalid_argument.
  explicit Pattern(const std::string& expression);

  std::size_t groups() const { return compiled_->re_nsub; }
  // The first match in `line` and then its groups, as parts of `line`; empty if there is none.
  std::vector<std::string_view> find(const std::string& line) const;
  // Copies of the groups alone.
  Words match(const std::string& line) const;

 private:
  std::shared_ptr<regex_t> compiled_;
};

}  // namespace hblsim::cli
