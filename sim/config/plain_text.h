#pragma once

#include <string>

namespace hblsim {

// With "\n" line ends, and no byte order mark or no-break space.
std::string plain_text(std::string text);

}  // namespace hblsim
