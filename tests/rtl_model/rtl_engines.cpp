// Runs the card tests of tests/sim with all four blocks in RTL.
#include "rtl_model/harness.h"
#include "sim/card.h"
#include "sim/port/port.h"
#include "tests/sim/rig.h"

namespace hblsim::test {

std::vector<Chip> chips_under_test() { return {Chip::kGaudi2, Chip::kGaudi3}; }

std::shared_ptr<void> fit_engines(Card& card) {
  const nic::CardServices& services = card.core(0).services.card;
  auto harness = std::make_shared<rtl::Harness>(std::vector<std::string>{"all"}, services.params,
                                                services.log);
  harness->install(card);
  return harness;
}

}  // namespace hblsim::test
