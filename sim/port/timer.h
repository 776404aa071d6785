#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/config/card_params.h"
#include "sim/core/timed_event.h"

namespace hblsim::nic {

// Retransmission timers, one a QP. Restarting one only notes the new deadline, which is looked at
// when the old one comes, so a stream of acknowledgements costs no events.
class Timer {
 public:
  Timer(const CardParams& params, std::function<void(std::uint32_t qpn)> expired)
      : params_(params), expired_(std::move(expired)), event_([this] { expire_due(); }) {}

  // kNever for no timeout.
  void set_period(std::uint32_t qpn, Time period);
  // A timer that is running runs on.
  void start(std::uint32_t qpn);
  void stop(std::uint32_t qpn);
  // The QP is gone, and its number may not return for a long time.
  void forget(std::uint32_t qpn);

 private:
  struct State {
    Time period = kNever;
    Time deadline = kNever;
    Time check_at = kNever;  // of the QP's live entry in `checks_`
  };
  using Check = std::pair<Time, std::uint32_t>;

  // Null for a QP that has no period.
  State* find(std::uint32_t qpn);
  void check_by(std::uint32_t qpn, State& timer, Time at);
  void expire_due();

  const CardParams& params_;
  std::function<void(std::uint32_t qpn)> expired_;
  std::unordered_map<std::uint32_t, State> timers_;
  std::pair<const std::uint32_t, State>* latest_ = nullptr;  // saves a stream most lookups
  std::priority_queue<Check, std::vector<Check>, std::greater<>> checks_;
  TimedEvent event_;
};

}  // namespace hblsim::nic
