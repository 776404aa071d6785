#include "cli/csv.h"

#include <algorithm>
#include <cstdlib>

#include "sim/config/text.h"

namespace hblsim::cli {
namespace {

bool looks_like_formula(const std::string& field) {
  if (field.find_first_of("=+-@\t\r") != 0) return false;
  char* end = nullptr;
  std::strtod(field.c_str(), &end);
  return *end != '\0';
}

}  // namespace

std::string csv_line(const std::vector<std::string>& fields) {
  std::string line;
  for (const std::string& field : fields) {
    if (&field != &fields.front()) line += ',';
    const bool quoted = field.find_first_of(",\"\r\n") != std::string::npos;
    if (quoted) line += '"';
    if (looks_like_formula(field)) line += '\'';
    for (const char c : field) line.append(c == '"' ? 2 : 1, c);
    if (quoted) line += '"';
  }
  return line + '\n';
}

std::optional<std::vector<std::string>> take_csv_row(std::string_view& text, char separator) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  std::size_t at = 0;
  for (; at < text.size() && (quoted || text[at] != '\n'); ++at) {
    if (quoted && text.substr(at).starts_with("\"\"")) {
      fields.back() += text[at++];
    } else if (text[at] == '"' && (quoted || trim(fields.back()).empty())) {
      quoted = !quoted;
    } else if (text[at] == separator && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += text[at];
    }
  }
  if (quoted) return std::nullopt;
  text.remove_prefix(std::min(at + 1, text.size()));
  for (std::string& field : fields) field = std::string(trim(field));
  return fields;
}

}  // namespace hblsim::cli
