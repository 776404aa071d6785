// Plays a traffic file, and holds the cards to the reference.
#pragma once

#include <optional>
#include <string>

#include "sim/config/card_params.h"
#include "testbench/stress/coverage.h"
#include "testbench/traffic/player.h"

namespace hblsim::stress {

struct Failure {
  std::string check;  // one word, by which shrinking tells one failure from another
  std::string message;
};

struct Checked {
  std::optional<Failure> failure;
  Coverage coverage;  // empty after a failure
};

// Throws std::invalid_argument if the reference cannot know what `traffic` must do.
void require_predictable(const Traffic& traffic, const CardParams& params);

// Stops at the first difference. It throws as require_predictable() does, but only on reaching the
// phase.
Checked play_and_check(const Traffic& traffic, Player& player, const Cluster& cluster,
                       const CardParams& params, Time deadline = kNever);

// The cards' count of payload bytes must be those of the completed messages, plus some part of
// those in flight. It holds at any moment, and needs no reference.
std::optional<Failure> check_bytes(const Messages& messages, const Cluster& cluster);

}  // namespace hblsim::stress
