#include "driver_shim/kernel/uverbs/qp_states.h"

#include <algorithm>

#include "driver_shim/kernel/base/refusal.h"

namespace hblsim::kernel {
namespace {

std::string names_in(std::uint32_t mask) {
  std::string names;
  for (unsigned bit = 0; bit < 32; ++bit) {
    if ((mask >> bit & 1) == 0) continue;
    if (!names.empty()) names += '|';
    names += bit < kAttributeNames.size() ? std::string(kAttributeNames[bit])
                                          : fmt::format("bit {}", bit);
  }
  return names;
}

constexpr std::uint32_t kInitAttributes = mask_of({"PKEY_INDEX", "PORT", "ACCESS_FLAGS"});
constexpr std::uint32_t kRtsOptions =
    mask_of({"CUR_STATE", "ALT_PATH", "ACCESS_FLAGS", "MIN_RNR_TIMER", "PATH_MIG_STATE"});

// Besides these, any state goes to RESET, and any other to ERR, with no attribute.
constexpr std::array kTransitions{
    Transition{QpState::kReset, QpState::kInit, kInitAttributes},
    Transition{QpState::kInit, QpState::kInit, 0, kInitAttributes},
    Transition{
        QpState::kInit, QpState::kRtr,
        mask_of({"AV", "PATH_MTU", "DEST_QPN", "RQ_PSN", "MAX_DEST_RD_ATOMIC", "MIN_RNR_TIMER"}),
        mask_of({"ALT_PATH", "ACCESS_FLAGS", "PKEY_INDEX"})},
    Transition{QpState::kRtr, QpState::kRts,
               mask_of({"TIMEOUT", "RETRY_CNT", "RNR_RETRY", "SQ_PSN", "MAX_QP_RD_ATOMIC"}),
               kRtsOptions},
    Transition{QpState::kRts, QpState::kRts, 0, kRtsOptions},
    Transition{QpState::kRts, QpState::kSqd, 0, mask_of({"EN_SQD_ASYNC_NOTIFY"})},
};

}  // namespace

std::string_view name_of(QpState state) {
  constexpr std::array<std::string_view, 7> kNames{"RESET", "INIT", "RTR", "RTS",
                                                   "SQD",   "SQE",  "ERR"};
  const auto index = static_cast<std::size_t>(state);
  return index < kNames.size() ? kNames[index] : "?";
}

void check_transition(std::string_view qp, QpState from, QpState to, std::uint32_t mask) {
  check_transition(qp, from, to, mask, kTransitions);
}

void check_transition(std::string_view qp, QpState from, QpState to, std::uint32_t mask,
                      std::span<const Transition> transitions) {
  const std::string move = fmt::format("{}: {} to {}", qp, name_of(from), name_of(to));
  Transition rule{from, to};
  if (to != QpState::kReset && (to != QpState::kError || from == QpState::kReset)) {
    const auto found = std::ranges::find_if(
        transitions, [&](const Transition& one) { return one.from == from && one.to == to; });
    if (found == transitions.end()) {
      refuse(EINVAL, "{} is no transition; qp_state goes RESET, INIT, RTR, RTS", move);
    }
    rule = *found;
  }
  if (const std::uint32_t missing = rule.required & ~mask; missing != 0) {
    refuse(EINVAL, "{} needs {} in attr_mask", move, names_in(missing));
  }
  const std::uint32_t allowed = rule.required | rule.optional | qp_attr::kState;
  if (const std::uint32_t extra = mask & ~allowed; extra != 0) {
    refuse(EINVAL, "{}{} does not take {}; attr_mask may have {}", move,
           (mask & qp_attr::kState) == 0 ? " (the target, with no STATE in the mask)" : "",
           names_in(extra), names_in(allowed));
  }
}

}  // namespace hblsim::kernel
