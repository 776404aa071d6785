#include "tests/sim/rig.h"

namespace hblsim::test {

std::vector<Chip> chips_under_test() { return {Chip::kGaudi2, Chip::kGaudi3}; }

std::shared_ptr<void> fit_engines(Card& /*card*/) { return nullptr; }

}  // namespace hblsim::test
