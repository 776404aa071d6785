#include "cli/csv.h"

#include <cstdlib>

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

}  // namespace hblsim::cli
