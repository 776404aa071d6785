// Takes over Verilator's ways of printing and stopping, which would use the programs' standard
// output and abort the process.
#pragma once

#include <string>

namespace hblsim::rtl::runtime {

// Stands in for VL_PRINTF.
[[gnu::format(printf, 1, 2)]] int print(const char* format, ...);

// The first error since it was last cleared.
inline std::string failure;

}  // namespace hblsim::rtl::runtime
