// The RDMA core's rules for moving a reliable-connection QP between states.
#pragma once

#include <cstdint>
#include <string_view>

namespace hblsim::kernel {

enum class QpState : std::uint8_t { kReset, kInit, kRtr, kRts, kSqd, kSqe, kError };

std::string_view name_of(QpState state);

// Bits of a modify request's attr_mask.
namespace qp_attr {
inline constexpr std::uint32_t kState = 1U << 0;
inline constexpr std::uint32_t kCurrentState = 1U << 1;
inline constexpr std::uint32_t kPort = 1U << 5;
inline constexpr std::uint32_t kAddressVector = 1U << 7;
inline constexpr std::uint32_t kAlternatePath = 1U << 14;
inline constexpr std::uint32_t kStandard = (1U << 21) - 1;
inline constexpr std::uint32_t kRateLimit = 1U << 25;
}  // namespace qp_attr

// Refuses a transition that does not exist, or a mask that does not fit it.
void check_transition(std::string_view qp, QpState from, QpState to, std::uint32_t mask);

}  // namespace hblsim::kernel
