// Which cards there are and how they are cabled. The functions throw std::invalid_argument.
#pragma once

#include <filesystem>
#include <vector>

#include "sim/config/chip.h"
#include "sim/config/site.h"
#include "sim/probes/probe.h"

namespace hblsim {

struct Topology {
  // A cable whose ends are one port is a loopback plug.
  struct Cable {
    PortId a;
    PortId b;
  };

  // Two cards, internal port n to port n.
  static Topology pair(const ChipFacts& chip);
  // One card, with a loopback plug in every port.
  static Topology loopback(const ChipFacts& chip);
  // Eight-card servers; card 8s + m is module m of server s.
  static Topology servers(const ChipFacts& chip, std::size_t count);
  // docs/reference/fabric.md gives the format.
  static Topology read(const ChipFacts& chip, const std::filesystem::path& path);

  std::vector<Site> sites;  // by card number
  std::vector<Cable> cables;
  bool has_switch = true;  // it takes every external port that has no cable
};

}  // namespace hblsim
