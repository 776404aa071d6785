#pragma once

#include <string>
#include <vector>

#include "analysis/wqe_tracker.h"
#include "sim/probes/active_time.h"

namespace hblsim {

class Cluster;

// What must hold of any run's figures, each side counted in a different place: no port sends or
// delivers faster than its link, and the bytes delivered are those completed plus those in flight.
// Returns a line for each that does not.
std::vector<std::string> broken_invariants(const Cluster& cluster, const CardParams& params,
                                           const ActiveTime& active_time, const WqeTracker& wqes);

}  // namespace hblsim
