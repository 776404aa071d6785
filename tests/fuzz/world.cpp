#include "tests/fuzz/world.h"

#include <systemc>

namespace hblsim::fuzz {

World::World(const ChipFacts& its_chip)
    : chip(its_chip),
      card_params(chip),
      cluster(Topology::pair(chip), card_params, fabric, log, probes),
      kernel(chip, params, log, scratch / "tree"),
      trace_log_(chip, log),
      tracker_(card_params, fabric, probes) {
  for (const Site& site : cluster.sites()) kernel.add_card(site, cluster.card(site.card));
  log.enable("");
  probes.add(kernel.checker());
  probes.add(trace_log_);
  probes.add(*this);
}

World& World::choose(Choices& choices) {
  struct All {
    All() {
      for (World& world : worlds) world.kernel.boot(world.cluster.topology());
    }
    std::array<World, 3> worlds{World(kGaudi2), World(kGaudi3), World(kNext)};
  };
  // The kernels give their modules the same names, and each ends elaboration.
  sc_core::sc_report_handler::set_actions(sc_core::SC_WARNING, sc_core::SC_DO_NOTHING);
  static All all;
  return all.worlds.at(choices.below(all.worlds.size()));
}

void World::sent(PortId where, const Packet& packet, Time /*at*/) {
  if (frames.size() < 32) frames.emplace_back(where, packet);
}

}  // namespace hblsim::fuzz
