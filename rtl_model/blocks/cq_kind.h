#pragma once

#include <cstdint>

namespace hblsim::rtl {

// The values of cq_writer's req_kind_i.
enum class CqKind : std::uint8_t { kAppend, kConsumed, kSetup };

}  // namespace hblsim::rtl
