#pragma once

#include <string>
#include <string_view>

namespace hblsim {

// A page that needs no other file, and draws the report that it holds.
std::string html_page(std::string_view json_report);

}  // namespace hblsim
