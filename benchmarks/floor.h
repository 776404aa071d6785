// What lockstep costs on this machine with no simulator behind it.
#pragma once

namespace hblsim::speed {

// A store to a protected page, which a SIGSEGV handler skips.
double seconds_per_trap();

// A futex hand-off to another process on the same core, and back.
double seconds_per_handoff();

}  // namespace hblsim::speed
