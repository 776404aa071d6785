#pragma once

#include "tests/examples/simulation.h"
#include "tests/support/refusal.h"

namespace hblsim::test {

inline Simulation perf(const std::string& hblsim_options, const std::string& perf_options) {
  return simulate_cleanly(hblsim_options + " -- hbl_perf " + perf_options);
}

}  // namespace hblsim::test
