#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace hblsim {

inline constexpr std::size_t kMaxReportBytes = 64 << 20;

// Reads a report or a sweep's manifest, in time that is linear in its size. Throws
// std::invalid_argument if `text` is not JSON, or is shaped as no such file is.
nlohmann::ordered_json parse_json(const std::string& text);

// The single values of a report of any size, and its `irreproducible_because`. Null if the file is
// missing, or is not a whole JSON object.
nlohmann::ordered_json read_report_figures(const std::filesystem::path& path);

}  // namespace hblsim
