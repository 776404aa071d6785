#include "sim/fabric/fault.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <vector>

#include "sim/card.h"
#include "sim/config/quantity.h"
#include "sim/config/site.h"
#include "sim/config/text.h"
#include "sim/fabric/topology.h"

namespace hblsim {
namespace {

enum Qualifier : std::size_t { kNth, kAt, kAfter, kFor, kCard, kPort, kFrames, kSwitch, kTrunk };

void parse_kind(Fault& fault, std::string_view word) {
  const std::string name = lower_case(word);
  constexpr std::string_view kStall = "stall.";
  if (name.starts_with(kStall)) {
    std::vector<std::string_view> engines(Card::kStallableEngines.begin(),
                                          Card::kStallableEngines.end());
    engines.emplace_back("all");
    fault.kind = Fault::Kind::kStall;
    fault.engine = engines[choose("engine", name.substr(kStall.size()), engines)];
    return;
  }
  // In the order of Fault::Kind.
  fault.kind =
      static_cast<Fault::Kind>(choose("fault", word,
                                      {"link.drop", "link.corrupt", "link.duplicate",
                                       "link.reorder", "link.down", "mmu.fault", "stall.ENGINE"}));
}

void parse_trunk(Fault& fault, std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3 || lower_case(parts[0]) == lower_case(parts[1])) {
    throw std::invalid_argument("write trunk=SWITCH:SWITCH, or trunk=SWITCH:SWITCH:N for the Nth");
  }
  fault.switches = {lower_case(parts[0]), lower_case(parts[1])};
  if (parts.size() == 3) fault.trunk = parse_index("trunk", parts[2], Topology::kMaxTrunks);
}

void parse_qualifier(Fault& fault, std::string_view text, std::set<std::size_t>& seen) {
  const std::vector<std::string_view> parts = split(text, '=');
  const std::size_t key =
      choose("qualifier", parts[0],
             {"nth", "at", "after", "for", "card", "port", "frames", "switch", "trunk"});
  if (parts.size() != 2) throw std::invalid_argument(fmt::format("write {}=VALUE", parts[0]));
  if (!seen.insert(key == kAfter ? kAt : key).second) {
    throw std::invalid_argument(fmt::format("'{}' contradicts an earlier qualifier", text));
  }
  switch (key) {
    case kNth:
      fault.nth = parse_whole(parts[1]);
      if (fault.nth == 0) throw std::invalid_argument("nth counts from 1");
      break;
    case kAt:
    case kAfter:
      fault.start = parse_duration(parts[1]);
      fault.from_first_doorbell = key == kAfter;
      break;
    case kFor:
      fault.length = parse_duration(parts[1]);
      break;
    case kCard:
      fault.card = parse_index("card", parts[1], kMaxCards);
      break;
    case kPort:
      fault.port = parse_index("port", parts[1], formats::regs::kPorts);
      break;
    case kSwitch:
      fault.switches = {lower_case(parts[1])};
      break;
    case kTrunk:
      parse_trunk(fault, parts[1]);
      break;
    default:
      fault.frames =
          static_cast<Fault::Frames>(choose("frames", parts[1], {"all", "requests", "acks"}));
  }
  if (key >= kFrames && !fault.on_link()) {
    throw std::invalid_argument(fmt::format("{}= applies only to link faults", parts[0]));
  }
  if (seen.count(kSwitch) + seen.count(kTrunk) + (fault.card || fault.port ? 1 : 0) > 1) {
    throw std::invalid_argument("give one place: card= and port=, or switch=, or trunk=");
  }
}

}  // namespace

bool Fault::covers(std::string_view from, std::string_view to, unsigned number) const {
  if (switches.empty() || trunk.value_or(number) != number) return false;
  return std::ranges::all_of(switches, [&](const std::string& name) {
    return name == lower_case(from) || name == lower_case(to);
  });
}

Fault Fault::parse(std::string_view spec) {
  return blame(fmt::format("fault '{}'", spec), [&] {
    Fault fault{.spec = std::string(spec)};
    const std::vector<std::string_view> items = split(spec, ',');
    const std::size_t equals = items[0].find('=');
    parse_kind(fault, trim(items[0].substr(0, equals)));
    if (equals != std::string_view::npos) fault.rate = parse_share(items[0].substr(equals + 1));

    std::set<std::size_t> seen;
    for (std::size_t i = 1; i < items.size(); ++i) parse_qualifier(fault, items[i], seen);
    if (fault.rate && fault.nth) throw std::invalid_argument("give a rate or nth=N, not both");
    if (!fault.rate && !seen.contains(kNth) && !seen.contains(kAt)) {
      throw std::invalid_argument(
          fmt::format("say when: {0}=0.01, {0},nth=5, {0},at=2ms or {0},after=10us", items[0]));
    }
    return fault;
  });
}

}  // namespace hblsim
