#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hblsim::cli {

// One line of RFC 4180 CSV. A field that a spreadsheet would take for a formula gets an apostrophe
// in front, which keeps it text.
std::string csv_line(const std::vector<std::string>& fields);

// The trimmed fields of one line, less their quotes.
std::vector<std::string> csv_fields(std::string_view line, char separator);

}  // namespace hblsim::cli
