#include "testbench/stress/generate.h"

#include <set>
#include <stdexcept>

#include "testbench/stress/gaudi_generator.h"
#include "testbench/stress/scoreboard.h"

namespace hblsim::stress {
namespace {

// Each port is in at most one, and if it can be, with the port of the same number.
std::vector<Generator::Link> links_of(const Topology& topology) {
  constexpr unsigned kPorts = formats::regs::kPorts;
  std::vector<Generator::Link> links;
  std::set<unsigned> taken;
  for (unsigned near = 0; near < kPorts && topology.sites.size() > 1; ++near) {
    for (unsigned far = near; far < near + kPorts; ++far) {
      if (!topology.joins({0, near}, {1, far % kPorts}) || !taken.insert(far % kPorts).second)
        continue;
      links.push_back({near, far % kPorts});
      break;
    }
  }
  if (!links.empty()) return links;
  throw std::invalid_argument("a seed's case needs a topology that joins cards 0 and 1");
}

}  // namespace

std::string generate(const ChipFacts& chip, const Topology& topology, std::uint64_t seed,
                     bool legacy_checks, bool only_writes) {
  Random random(Random(seed).next());
  const std::vector<Generator::Link> links = links_of(topology);
  const Generator::Setting setting{chip, links, random, legacy_checks, only_writes};
  for (unsigned attempt = 1;; ++attempt) {
    std::string text = fmt::format("{}\nchip {}\nseed {}\n", kFirstLine, chip.name, seed);
    if (legacy_checks) text += "set nic.legacy_checks=true\n";
    text += chip.chip == Chip::kNext ? next_generator(setting)->write()
                                     : GaudiGenerator(setting).write();
    const Traffic traffic = Traffic::parse(text, fmt::format("seed {}", seed), chip, legacy_checks);
    try {
      require_predictable(traffic, CardParams(chip));
      return text;
    } catch (const std::invalid_argument&) {
      // On Gaudi, two defects in one entry can cancel out, and let the wild entries behind it run.
      if (attempt == 10 || traffic.on_next()) throw;
    }
  }
}

}  // namespace hblsim::stress
