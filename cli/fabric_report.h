// What the report and the summary say about the switches.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sim/fabric/network.h"

namespace hblsim::cli {

// Shares and means are over `active`, the run's active time.
void add_fabric(nlohmann::ordered_json& report, const Network& network, Time active);
// Empty unless frames went from switch to switch.
std::string fabric_summary(const Network& network, Time active);

}  // namespace hblsim::cli
