#include "cli/figure.h"

#include <fmt/core.h>

#include <array>
#include <fstream>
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

Words Pattern::match(const std::string& line) const {
  std::vector<regmatch_t> spans(groups() + 1);
  Words found;
  if (regexec(compiled_.get(), line.c_str(), spans.size(), spans.data(), 0) != 0) return found;
  for (std::size_t i = 1; i < spans.size(); ++i) {
    const regmatch_t span = spans[i];
    found.push_back(span.rm_so < 0 ? "" : line.substr(span.rm_so, span.rm_eo - span.rm_so));
  }
  return found;
}

Words Pattern::last_match(const std::filesystem::path& file) const {
  std::ifstream stream(file);
  Words last;
  for (std::string line; std::getline(stream, line);) {
    if (Words found = match(line); !found.empty()) last = std::move(found);
  }
  return last;
}

std::optional<Headline> find_headline(const std::filesystem::path& output) {
  static const Pattern pattern(R"(([0-9]+(\.[0-9]+)?) *([GM]i?[bB]/s|[num]s) *$)");
  const Words found = pattern.last_match(output);
  if (found.empty()) return std::nullopt;
  return Headline{found[0], found[2]};
}

}  // namespace hblsim::cli
