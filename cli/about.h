#pragma once

#include <string_view>

namespace hblsim::cli {

inline constexpr std::string_view kVersion = HBLSIM_VERSION;

// Goes with every figure that is a prediction.
inline constexpr std::string_view kCaveat =
    "latencies are assumed, not measured on a Gaudi, and host computation is not timed";
inline constexpr std::string_view kCaveatWithCpuTime =
    "latencies are assumed, not measured on a Gaudi, and host computation is this machine's";

}  // namespace hblsim::cli
