#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hblsim::cli {

// One line of RFC 4180 CSV. A field that a spreadsheet would take for a formula gets an apostrophe
// in front, which keeps it text.
std::string csv_line(const std::vector<std::string>& fields);

// Takes a row off the front of `text`, and gives its trimmed fields, less their quotes. A quoted
// field may span lines. Empty if a quote is never closed.
std::optional<std::vector<std::string>> take_csv_row(std::string_view& text, char separator);

}  // namespace hblsim::cli
