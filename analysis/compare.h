#pragma once

#include <string>

namespace hblsim {

// What differs between the reports in two files, as a table. Throws std::invalid_argument if one
// cannot be read as a report.
std::string compare_reports(const std::string& path_a, const std::string& path_b);

}  // namespace hblsim
