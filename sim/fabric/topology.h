// Which cards there are and how they are cabled. The functions throw std::invalid_argument.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sim/config/chip.h"
#include "sim/config/site.h"
#include "sim/fabric/params.h"
#include "sim/probes/probe.h"

namespace hblsim {

struct Topology {
  static constexpr std::size_t kMaxSwitches = 8192;
  static constexpr std::size_t kMaxTrunks = 65536;

  // What it leaves open comes from the parameters.
  struct Wire {
    static double parse_rate(std::string_view text);

    std::optional<double> gbps;
    std::optional<Time> latency;
  };
  // Between cards. One whose ends are one port is a loopback plug.
  struct Cable {
    PortId a;
    PortId b;
    Wire wire{};
  };
  // From a card to a switch.
  struct Access {
    PortId port;
    unsigned to;
    Wire wire{};
  };
  // Between switches.
  struct Trunk {
    unsigned a;
    unsigned b;
    Wire wire{};
  };

  // Two cards, internal port n to port n.
  static Topology pair(const ChipFacts& chip);
  // One card, with a loopback plug in every port.
  static Topology loopback(const ChipFacts& chip);
  // Eight-card servers; card 8s + m is module m of server s.
  static Topology servers(const ChipFacts& chip, std::size_t count);
  // docs/reference/fabric.md gives the format.
  static Topology read(const ChipFacts& chip, const std::filesystem::path& path);

  // Replaces the one switch with a leaf-spine (2 tiers) or a fat tree (3), or leaves it (1).
  void add_tree(unsigned tiers, const TreeParams& size, double port_gbps);

  // The port at the other end of a cable between cards.
  std::optional<PortId> cabled_to(PortId port) const;
  std::optional<unsigned> switch_at(PortId port) const;
  // Whether frames from one port reach the other, while no link has failed.
  bool joins(PortId a, PortId b) const;
  // For each switch, a number that it shares with those that trunks join it to.
  std::vector<unsigned> islands() const;

  // These three count the one switch as switch 0.
  std::size_t switch_count() const { return has_switch ? 1 : switches.size(); }
  std::string switch_name(unsigned n) const { return has_switch ? "the switch" : switches.at(n); }
  std::vector<Access> all_accesses() const;

  std::vector<Site> sites;  // by card number
  std::vector<Cable> cables;
  bool has_switch = true;  // it takes every external port that has no cable

  // In place of that one switch.
  std::vector<std::string> switches{};
  std::vector<Access> accesses{};
  std::vector<Trunk> trunks{};
};

}  // namespace hblsim
