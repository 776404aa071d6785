#pragma once

#include <functional>
#include <string>

namespace hblsim::stress {

// Drops lines and words of a traffic file, and lowers its numbers, for as long as `still_fails`
// holds. It must be false for a text that does not parse.
std::string shrink(const std::string& text,
                   const std::function<bool(const std::string&)>& still_fails);

}  // namespace hblsim::stress
