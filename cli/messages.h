// What every command tells its user on standard error.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "cli/options.h"

namespace hblsim::cli {

void note(std::string_view text);

// For each of `options` that is among those `given`. A script may already pass it, so it is not
// refused. `where` ends the sentence "OPTION has no effect".
void note_no_effect(const Words& given, const Words& options, std::string_view where);

// The cause in the user's terms. A library's own text, such as "map::at", is never a part of it.
std::string explain(const std::exception_ptr& failure);

// Sends SystemC's reports to standard error, since standard output belongs to the programs.
void take_systemc_reports();

// SystemC wraps an exception that leaves an event. This gives back the one inside.
std::exception_ptr unwrapped(const std::exception_ptr& failure);

}  // namespace hblsim::cli
