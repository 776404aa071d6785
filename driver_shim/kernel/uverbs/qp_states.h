// The RDMA core's rules for moving a reliable-connection QP between states.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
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

// By bit, without "IBV_QP_".
inline constexpr std::array<std::string_view, 21> kAttributeNames{"STATE",
                                                                  "CUR_STATE",
                                                                  "EN_SQD_ASYNC_NOTIFY",
                                                                  "ACCESS_FLAGS",
                                                                  "PKEY_INDEX",
                                                                  "PORT",
                                                                  "QKEY",
                                                                  "AV",
                                                                  "PATH_MTU",
                                                                  "TIMEOUT",
                                                                  "RETRY_CNT",
                                                                  "RNR_RETRY",
                                                                  "RQ_PSN",
                                                                  "MAX_QP_RD_ATOMIC",
                                                                  "ALT_PATH",
                                                                  "MIN_RNR_TIMER",
                                                                  "SQ_PSN",
                                                                  "MAX_DEST_RD_ATOMIC",
                                                                  "PATH_MIG_STATE",
                                                                  "CAP",
                                                                  "DEST_QPN"};

consteval std::uint32_t mask_of(std::initializer_list<std::string_view> names) {
  std::uint32_t mask = 0;
  for (const std::string_view name : names) {
    unsigned bit = 0;
    while (kAttributeNames.at(bit) != name) ++bit;
    mask |= 1U << bit;
  }
  return mask;
}

struct Transition {
  QpState from;
  QpState to;
  std::uint32_t required = 0;
  std::uint32_t optional = 0;
};

// Refuses a transition that does not exist, or a mask that does not fit it.
void check_transition(std::string_view qp, QpState from, QpState to, std::uint32_t mask);
// The same by other rules, to which the ways to RESET and ERR are added.
void check_transition(std::string_view qp, QpState from, QpState to, std::uint32_t mask,
                      std::span<const Transition> transitions);

}  // namespace hblsim::kernel
