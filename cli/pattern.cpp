#include "cli/pattern.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace hblsim::cli {

Pattern::Pattern(const std::string& expression) {
  auto compiled = std::make_unique<regex_t>();
  if (const int error = regcomp(compiled.get(), expression.c_str(), REG_EXTENDED); error != 0) {
    std::array<char, 128> cause{};
    regerror(error, compiled.get(), cause.data(), cause.size());
    throw std::invalid_argument(
        fmt::format("'{}' is not a regular expression: {}", expression, cause.data()));
  }
  compiled_.reset(compiled.release(), [](regex_t* done) {
    regfree(done);
    delete done;
  });
}

std::vector<std::string_view> Pattern::find(const std::string& line) const {
  std::vector<regmatch_t> spans(groups() + 1);
  std::vector<std::string_view> found;
  if (regexec(compiled_.get(), line.c_str(), spans.size(), spans.data(), 0) != 0) return found;
  for (const regmatch_t span : spans) {
    found.push_back(
        std::string_view(line).substr(std::max(span.rm_so, 0), span.rm_eo - span.rm_so));
  }
  return found;
}

Words Pattern::match(const std::string& line) const {
  const std::vector<std::string_view> found = find(line);
  return found.empty() ? Words{} : Words(found.begin() + 1, found.end());
}

}  // namespace hblsim::cli
