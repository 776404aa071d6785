#include "tests/rtl_model/blocks_rig.h"

#include "sim/card.h"
#include "sim/gaudi/port.h"

namespace hblsim::test {

std::vector<Chip> chips_under_test() { return {Chip::kGaudi2}; }
std::shared_ptr<void> fit_engines(Card& /*card*/) { return nullptr; }

BlockRig::BlockRig(const std::vector<std::string>& blocks, const RigOptions& options,
                   Memory wq_memory, Chip chip)
    : Rig(chip, options),
      harness(blocks, params, log),
      qps(dynamic_cast<gaudi::Port&>(bench.cluster().card(0).core(0)).qps),
      space(a.space()) {
  harness.install(bench.cluster().card(0));
  a.port(0, {.qps = kQps, .max_entries = kRingEntries, .wq_memory = wq_memory});
  simulate(1us);
}

}  // namespace hblsim::test
