#pragma once

#include "sim/gaudi/work.h"

namespace hblsim::rtl {

// Throws a Difference at the first field of the descriptor that differs and means something.
void expect_work(Checks checks, const SendWork& expected, const SendWork& actual,
                 std::uint32_t actual_syndrome);

}  // namespace hblsim::rtl
