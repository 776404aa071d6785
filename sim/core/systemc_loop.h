#pragma once

namespace hblsim {

// Whether SystemC's processes run between the current loop's events.
bool in_step_with_systemc();

}  // namespace hblsim
