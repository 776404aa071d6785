#include "sim/fabric/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "sim/fabric/switch_port.h"

namespace hblsim {
namespace {

using Ports = std::vector<const SwitchPort*>;

// A paused output goes on when its frames leave the next switch. So it is stuck if all the outputs
// that hold them there are stuck too.
std::optional<Deadlock> find_in_class(const std::deque<Switch>& switches, unsigned n, Time since) {
  Ports suspects;
  std::unordered_map<const SwitchPort*, Ports> waits_for;
  for (const Switch& each : switches) {
    for (const auto& port : each.ports()) {
      if (n >= port->classes()) return std::nullopt;
      const SwitchPort* const far = port->far_end();
      if (far == nullptr || !port->paused_since(n, since) || !far->pausing(n)) continue;
      suspects.push_back(port.get());
      waits_for[port.get()];
    }
  }
  if (suspects.empty()) return std::nullopt;
  for (const Switch& each : switches) {
    for (const auto& output : each.ports()) {
      for (const SwitchPort* input : output->waiting_inputs(n)) {
        const auto found = waits_for.find(input->far_end());
        if (found != waits_for.end()) found->second.push_back(output.get());
      }
    }
  }

  const auto cleared = [&](const SwitchPort* port) { return !waits_for.contains(port); };
  const auto can_drain = [&](const auto& entry) {
    return entry.second.empty() || std::ranges::any_of(entry.second, cleared);
  };
  while (std::erase_if(waits_for, can_drain) != 0) {
  }
  if (waits_for.empty()) return std::nullopt;

  Ports path;
  const SwitchPort* next = *std::ranges::find_if_not(suspects, cleared);
  for (; std::ranges::count(path, next) == 0; next = waits_for[next].front()) path.push_back(next);
  Deadlock found{now(), n};
  for (auto port = std::ranges::find(path, next); port != path.end(); ++port) {
    found.switches.push_back((*port)->owner().name());
  }
  return found;
}

}  // namespace

std::string Deadlock::describe() const {
  return fmt::format(
      "PFC deadlock in class {}: {} -> {}. Each of these switches is paused by the next, whose "
      "buffer cannot drain, so their frames will never move",
      traffic_class, fmt::join(switches, " -> "), switches.front());
}

std::optional<Deadlock> find_deadlock(const std::deque<Switch>& switches, Time since) {
  for (unsigned n = 0; n < kClasses; ++n) {
    if (auto found = find_in_class(switches, n, since)) return found;
  }
  return std::nullopt;
}

}  // namespace hblsim
