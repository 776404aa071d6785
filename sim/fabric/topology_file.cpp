#include <fmt/core.h>

#include <algorithm>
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

class Builder {
 public:
  Builder(const ChipFacts& chip, const Setting& cards) {
    cards.with_value([&](const std::string& text) {
      const std::uint64_t count = parse_whole(text);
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

  void apply(const Setting& setting) {
    enum Key : std::size_t { kCards, kExternalPorts, kCables, kSwitch };
    switch (blame(setting.place, [&] {
      return choose("key", setting.key, {"cards", "external_ports", "cables", "switch"});
    })) {
      case kExternalPorts:
        for (Site& site : topology_.sites) site.external_ports = port_mask(setting);
        break;
      case kCables:
        setting.with_each_value([&](const std::string& text) { add_cables(text); });
        break;
      case kSwitch:
        setting.with_value(
            [&](const std::string& text) { topology_.has_switch = parse_bool(text); });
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

  const Topology& topology() const { return topology_; }

 private:
  std::vector<PortId> parse_end(std::string_view text) const {
    const std::vector<std::string_view> parts = split(text, ':');
    const unsigned card = parse_index("card", parts[0], topology_.sites.size());
    std::vector<PortId> ports;
    for (const unsigned port : parse_indices("port", parts[1], kPorts)) {
      ports.push_back({card, port});
    }
    return ports;
  }

  void add_cables(std::string_view text) {
    const std::vector<std::string_view> ends = split(text, '=');
    const auto is_end = [](std::string_view end) { return std::ranges::count(end, ':') == 1; };
    if (ends.size() != 2 || !std::ranges::all_of(ends, is_end)) {
      throw std::invalid_argument(
          fmt::format("cable '{}' is not CARD:PORTS = CARD:PORTS, as in \"0:0-2 = 1:4-6\"", text));
    }
    const std::vector<PortId> left = parse_end(ends[0]);
    const std::vector<PortId> right = parse_end(ends[1]);
    if (left.size() != right.size()) {
      throw std::invalid_argument(
          fmt::format("cable '{}' joins {} ports to {}", text, left.size(), right.size()));
    }
    for (std::size_t i = 0; i < left.size(); ++i) {
      occupy(left[i]);
      if (right[i] != left[i]) occupy(right[i]);
      topology_.cables.push_back({left[i], right[i]});
    }
  }

  void occupy(PortId end) {
    if ((cabled_[end.card] >> end.port & 1) != 0) {
      throw std::invalid_argument(
          fmt::format("port {} of card {} has a cable already", end.port, end.card));
    }
    cabled_[end.card] |= 1U << end.port;
  }

  Topology topology_;
  std::vector<std::uint32_t> cabled_;  // a mask of ports for each card
};

}  // namespace

Topology Topology::read(const ChipFacts& chip, const std::filesystem::path& path) {
  const std::vector<Setting> settings = read_toml_file(path);
  const auto cards = std::ranges::find(settings, "cards", &Setting::key);
  if (cards == settings.end()) {
    throw std::invalid_argument(fmt::format(
        "{}: a topology needs the number of its cards, as in 'cards = 2'", path.string()));
  }
  Builder builder(chip, *cards);
  // A card's own keys win over the common ones, wherever they stand.
  for (const Setting& setting : settings) {
    if (!setting.key.starts_with("card.")) builder.apply(setting);
  }
  for (const Setting& setting : settings) {
    if (setting.key.starts_with("card.")) builder.apply_to_card(setting);
  }
  return builder.topology();
}

}  // namespace hblsim
