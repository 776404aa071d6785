#include "cli/csv.h"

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

std::vector<std::string> csv_fields(std::string_view line, char separator) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quoted && line.substr(i).starts_with("\"\"")) {
      fields.back() += line[i++];
    } else if (line[i] == '"') {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += line[i];
    }
  }
  for (std::string& field : fields) field = std::string(trim(field));
  return fields;
}

}  // namespace hblsim::cli
