#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <stdexcept>

#include "sim/config/quantity.h"
#include "sim/config/text.h"
#include "sim/config/toml_file.h"
#include "sim/fabric/server_wiring.h"
#include "sim/fabric/topology.h"

namespace hblsim {
namespace {

using formats::regs::kPorts;

std::uint32_t port_mask(const Setting& setting) {
  std::uint32_t mask = 0;
  setting.with_each_value([&](const std::string& text) {
    for (const unsigned port : parse_indices("port", text, kPorts)) mask |= 1U << port;
  });
  return mask;
}

// Light in fibre, and about the same in copper.
Time flight_time(std::string_view length) {
  constexpr double kPsPerMetre = 5000;
  constexpr double kMaxMetres = 1e5;
  const std::string text = lower_case(length);
  const bool km = text.ends_with("km");
  char* end = nullptr;
  const double metres = std::strtod(text.c_str(), &end) * (km ? 1000 : 1);
  if (end == text.c_str() || std::string_view(end) != (km ? "km" : "m") ||
      !(metres >= 0 && metres <= kMaxMetres)) {
    throw std::invalid_argument(
        fmt::format("length '{}' must be 0m to 100km, as in length=30m", length));
  }
  return Time{std::llround(metres * kPsPerMetre)};
}

// END = END, then KEY=VALUE...
struct CableLine {
  explicit CableLine(std::string_view text) {
    std::vector<std::string_view> parts = split(text, '=');
    // Each part but the last ends in the next one's key.
    std::vector<std::size_t> seen;
    for (; parts.size() > 2; parts.pop_back()) {
      std::string_view& before = parts[parts.size() - 2];
      const std::size_t blank = before.find_last_of(" \t");
      if (blank == std::string_view::npos) break;
      const std::size_t key = choose("key", before.substr(blank + 1), {"rate", "length", "count"});
      if (std::ranges::count(seen, key) != 0) {
        throw std::invalid_argument(
            fmt::format("cable '{}' gives {} twice", text, before.substr(blank + 1)));
      }
      seen.push_back(key);
      if (key == 0) wire.gbps = Topology::Wire::parse_rate(parts.back());
      if (key == 1) wire.latency = flight_time(parts.back());
      if (key == 2) count = parse_whole(parts.back());
      before = trim(before.substr(0, blank));
    }
    const auto is_end = [](std::string_view end) { return std::ranges::count(end, ':') <= 1; };
    if (parts.size() != 2 || !std::ranges::all_of(parts, is_end)) {
      throw std::invalid_argument(fmt::format(
          "cable '{}' is not CARD:PORTS = CARD:PORTS, as in \"0:0-2 = 1:4-6\"; an end may also be "
          "a switch, and rate=, length= and count= may follow",
          text));
    }
    left = parts[0];
    right = parts[1];
    if (!is_card(left) && is_card(right)) std::swap(left, right);
  }

  static bool is_card(std::string_view end) { return end.find(':') != std::string_view::npos; }

  std::string_view left;  // a card's, if either is
  std::string_view right;
  Topology::Wire wire;
  std::optional<std::uint64_t> count;
};

class Builder {
 public:
  // `size` is the number of cards, or of servers.
  Builder(const ChipFacts& chip, const Setting& size) {
    size.with_value([&](const std::string& text) {
      const std::uint64_t count = parse_whole(text);
      if (size.key == "servers") return add_servers(chip, count);
      if (count < 1 || count > kMaxCards) {
        throw std::invalid_argument(
            fmt::format("a run takes 1 to {} cards, not {}", kMaxCards, count));
      }
      for (unsigned card = 0; card < count; ++card) {
        topology_.sites.push_back({card, card % kCardsInServer, server_external_ports(chip, 0)});
      }
      cabled_.resize(count);
    });
  }

  // All but the cables, which need the switches and the kinds of port.
  void apply(const Setting& setting) {
    enum Key : std::size_t { kCards, kExternalPorts, kCables, kSwitch, kSwitches, kServers };
    switch (blame(setting.place, [&] {
      return choose("key", setting.key,
                    {"cards", "external_ports", "cables", "switch", "switches", "servers"});
    })) {
      case kExternalPorts:
        for (Site& site : topology_.sites) site.external_ports = port_mask(setting);
        break;
      case kSwitches:
        setting.with_each_value([&](const std::string& name) { add_switch(name); });
        break;
      case kSwitch:
        setting.with_value([&](const std::string& text) { want_one_switch(parse_bool(text)); });
        break;
      default:
        break;
    }
  }

  // card.N.KEY
  void apply_to_card(const Setting& setting) {
    const std::vector<std::string_view> path = split(setting.key, '.');
    Site& site = topology_.sites[blame(setting.place, [&] {
      if (path.size() != 3) throw std::invalid_argument("a card's keys go under [card.NUMBER]");
      choose("key", path[2], {"external_ports", "module_id"});
      return parse_index("card", path[1], topology_.sites.size());
    })];
    if (path[2] == "external_ports") {
      site.external_ports = port_mask(setting);
      return;
    }
    setting.with_value([&](const std::string& text) {
      site.module_id = parse_index("module_id", text, kCardsInServer);
    });
  }

  void add_cables(std::string_view text) {
    const CableLine line(text);
    if (!CableLine::is_card(line.left)) return add_trunks(line);
    if (line.count) {
      throw std::invalid_argument("count= is for cables between switches; list a card's ports");
    }
    if (!CableLine::is_card(line.right)) return add_accesses(line);
    const std::vector<PortId> left = parse_end(line.left);
    const std::vector<PortId> right = parse_end(line.right);
    if (left.size() != right.size()) {
      throw std::invalid_argument(
          fmt::format("cable '{}' joins {} ports to {}", text, left.size(), right.size()));
    }
    for (std::size_t i = 0; i < left.size(); ++i) {
      occupy(left[i]);
      if (right[i] != left[i]) occupy(right[i]);
      topology_.cables.push_back({left[i], right[i], line.wire});
    }
  }

  const Topology& topology() const { return topology_; }

 private:
  void add_servers(const ChipFacts& chip, std::size_t count) {
    topology_ = Topology::servers(chip, count);
    cabled_.resize(topology_.sites.size());
    for (const Topology::Cable& cable : topology_.cables) {
      occupy(cable.a);
      occupy(cable.b);
    }
  }

  void want_one_switch(bool wanted) {
    topology_.has_switch = one_switch_wanted_ = wanted;
    if (wanted && !topology_.switches.empty()) {
      throw std::invalid_argument("'switch = true' does not go with 'switches'; leave it out");
    }
  }

  void add_switch(const std::string& name) {
    const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
        !std::ranges::all_of(name, plain)) {
      throw std::invalid_argument(fmt::format(
          "'{}' cannot name a switch: start with a letter, and use letters, digits, _ and -",
          name));
    }
    if (!switches_.emplace(lower_case(name), static_cast<unsigned>(switches_.size())).second) {
      throw std::invalid_argument(fmt::format("there is a switch '{}' already", name));
    }
    if (switches_.size() > Topology::kMaxSwitches) {
      throw std::invalid_argument(
          fmt::format("a run takes at most {} switches", Topology::kMaxSwitches));
    }
    topology_.switches.push_back(name);
    want_one_switch(one_switch_wanted_);
  }

  unsigned switch_named(std::string_view name) const {
    const auto found = switches_.find(lower_case(name));
    if (found != switches_.end()) return found->second;
    const std::vector<std::string>& names = topology_.switches;
    throw std::invalid_argument(
        fmt::format("'{}' is neither CARD:PORTS nor among the file's 'switches'{}", name,
                    did_you_mean(name, {names.begin(), names.end()})));
  }

  void add_accesses(const CableLine& line) {
    const unsigned to = switch_named(line.right);
    for (const PortId port : parse_end(line.left)) {
      if (!topology_.sites[port.card].external(port.port)) {
        throw std::invalid_argument(fmt::format(
            "port {} of card {} is internal, so it has no address for a switch; add it to "
            "'external_ports', or mind that a file counts ports from 0 and verbs from 1",
            port.port, port.card));
      }
      occupy(port);
      topology_.accesses.push_back({port, to, line.wire});
    }
  }

  void add_trunks(const CableLine& line) {
    const Topology::Trunk trunk{switch_named(line.left), switch_named(line.right), line.wire};
    if (trunk.a == trunk.b) {
      throw std::invalid_argument(fmt::format("switch '{}' cannot be cabled to itself", line.left));
    }
    const std::uint64_t count = line.count.value_or(1);
    if (count < 1 || count > Topology::kMaxTrunks - topology_.trunks.size()) {
      throw std::invalid_argument(fmt::format(
          "count must be at least 1, and a run takes at most {} cables between switches",
          Topology::kMaxTrunks));
    }
    topology_.trunks.insert(topology_.trunks.end(), count, trunk);
  }

  std::vector<PortId> parse_end(std::string_view text) const {
    const std::vector<std::string_view> parts = split(text, ':');
    const std::vector<unsigned> numbers = parse_indices("port", parts[1], kPorts);
    std::vector<PortId> ports;
    for (const unsigned card : parse_indices("card", parts[0], topology_.sites.size())) {
      for (const unsigned port : numbers) ports.push_back({card, port});
      if (ports.size() > topology_.sites.size() * kPorts) break;  // occupy() refuses a repeat
    }
    return ports;
  }

  void occupy(PortId end) {
    if ((cabled_[end.card] >> end.port & 1) != 0) {
      throw std::invalid_argument(
          fmt::format("port {} of card {} has a cable already", end.port, end.card));
    }
    cabled_[end.card] |= 1U << end.port;
  }

  Topology topology_;
  std::map<std::string, unsigned> switches_;  // by name, in lower case
  bool one_switch_wanted_ = false;
  std::vector<std::uint32_t> cabled_;  // a mask of ports for each card
};

}  // namespace

Topology Topology::read(const ChipFacts& chip, const std::filesystem::path& path) {
  const std::vector<Setting> settings = read_toml_file(path);
  const auto is_size = [](const Setting& each) {
    return each.key == "cards" || each.key == "servers";
  };
  if (std::ranges::count_if(settings, is_size) != 1) {
    throw std::invalid_argument(fmt::format(
        "{}: a topology needs the number of its cards, as in 'cards = 2', or else of its 'servers'",
        path.string()));
  }
  Builder builder(chip, *std::ranges::find_if(settings, is_size));
  // A card's own keys win over the common ones, wherever they stand.
  for (const Setting& setting : settings) {
    if (!setting.key.starts_with("card.")) builder.apply(setting);
  }
  for (const Setting& setting : settings) {
    if (setting.key.starts_with("card.")) builder.apply_to_card(setting);
  }
  if (const auto cables = std::ranges::find(settings, "cables", &Setting::key);
      cables != settings.end()) {
    cables->with_each_value([&](const std::string& text) { builder.add_cables(text); });
  }
  return builder.topology();
}

}  // namespace hblsim
