#include "sim/fabric/switch.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "sim/config/site.h"
#include "sim/core/mix.h"
#include "sim/fabric/switch_port.h"

namespace hblsim {
namespace {

using formats::regs::kPorts;

std::optional<std::size_t> card_port_of(std::uint64_t mac) {
  const std::uint64_t card = (mac - port_mac(0, 0)) >> 8;
  const std::uint64_t port = mac & 0xFF;
  if (card >= kMaxCards || port >= kPorts) return std::nullopt;
  return card * kPorts + port;
}

}  // namespace

SwitchPort* SwitchDomain::find(std::uint64_t mac) const {
  if (const auto n = card_port_of(mac)) return *n < of_cards_.size() ? of_cards_[*n] : nullptr;
  const auto found = of_others_.find(mac);
  return found != of_others_.end() ? found->second : nullptr;
}

void SwitchDomain::add(std::uint64_t mac, SwitchPort& port) {
  const auto n = card_port_of(mac);
  if (n && *n >= of_cards_.size()) of_cards_.resize(*n + 1);
  (n ? of_cards_[*n] : of_others_[mac]) = &port;
}

Switch::Switch(const SwitchParams& params, double port_gbps, Log& log)
    : Switch(std::make_shared<SwitchDomain>(params, log, 0), port_gbps, 0, "the switch") {}

// Switches that hashed alike would send a flow's collisions of one tier on to the next.
Switch::Switch(std::shared_ptr<SwitchDomain> domain, double port_gbps, unsigned index,
               std::string name)
    : domain_(std::move(domain)),
      port_gbps_(port_gbps),
      index_(index),
      name_(std::move(name)),
      salt_(mix(mix(domain_->seed) + index)) {}

Switch::~Switch() = default;

FrameSink& Switch::connect(std::uint64_t mac, FrameSink& cable) {
  SwitchPort& port = add_port(cable, fmt::format("{:012x}", mac), port_gbps_);
  domain_->add(mac, port);
  return port;
}

SwitchPort& Switch::add_port(FrameSink& cable, std::string peer_name, double gbps,
                             unsigned number) {
  return *ports_.emplace_back(
      std::make_unique<SwitchPort>(*this, cable, std::move(peer_name), gbps, number));
}

void Switch::restart_flow_control(std::uint64_t mac) {
  SwitchPort* const port = domain_->find(mac);
  if (port != nullptr && &port->owner() == this) port->restart_flow_control();
}

void Switch::clear_routes() {
  route_to_.clear();
  routes_.resize(1);
  next_hops_.clear();
}

// In a tree, most switches are reached the same way as the one before.
void Switch::set_route(const Switch& to, std::span<SwitchPort* const> ports) {
  if (!std::ranges::equal(ports, std::span(next_hops_).last(routes_.back().count))) {
    routes_.push_back(
        {static_cast<std::uint32_t>(next_hops_.size()), static_cast<std::uint32_t>(ports.size())});
    next_hops_.insert(next_hops_.end(), ports.begin(), ports.end());
  }
  if (to.index_ >= route_to_.size()) route_to_.resize(to.index_ + 1);
  route_to_[to.index_] = static_cast<std::uint16_t>(routes_.size() - 1);
}

SwitchPort* Switch::route(const Packet& packet) {
  SwitchPort* const last = domain_->find(packet.destination_mac);
  if (last == nullptr) {
    ++domain_->counters.unknown_address_drops;
    domain_->log.warn("switch.unknown_address", [&] {
      return fmt::format(
          "{} drops frames from {:012x} to {:012x}: no port of a switch has that MAC address; "
          "check the destination GID",
          name_, packet.source_mac, packet.destination_mac);
    });
    return nullptr;
  }
  const Switch& to = last->owner();
  if (&to == this) return last;

  Route& ways = routes_[route_index(to)];
  if (ways.count == 0) {
    if (domain_->counters.no_route_drops++ == 0) {
      domain_->log.note("switch.no_route",
                        fmt::format("{} drops frames for {}: no working cables lead to {}", name_,
                                    last->peer_name(), to.name_));
    }
    return nullptr;
  }
  if (domain_->params.spray) return spray(ways);
  return next_hops_[ways.first + hash_flow(packet) % ways.count];
}

// A frame takes, backwards, each member's first way to the sender. Those ways form a tree, so no
// member gets it twice.
std::vector<SwitchPort*> Switch::replicate(const Packet& packet) const {
  std::vector<SwitchPort*> outputs;
  const auto group = domain_->groups.find(packet.destination_mac);
  if (group == domain_->groups.end()) return outputs;
  const SwitchPort* const sender = domain_->find(packet.source_mac);
  const Switch& root = sender != nullptr ? sender->owner() : *this;
  for (SwitchPort* port : group->second) {
    if (port == sender) continue;
    while (port != nullptr && &port->owner() != this) {
      const Switch& below = port->owner();
      const Route& up = below.routes_[below.route_index(root)];
      port = up.count != 0 ? below.next_hops_[up.first]->far_end() : nullptr;
    }
    if (port != nullptr && std::ranges::count(outputs, port) == 0) outputs.push_back(port);
  }
  return outputs;
}

// The shortest queue, and equal ones in turn.
SwitchPort* Switch::spray(Route& route) {
  const std::span ports = std::span(next_hops_).subspan(route.first, route.count);
  std::uint32_t best = route.turn;
  for (std::uint32_t i = 1; i < route.count && ports[best]->backlog_bytes() != 0; ++i) {
    const std::uint32_t other = (route.turn + i) % route.count;
    if (ports[other]->backlog_bytes() < ports[best]->backlog_bytes()) best = other;
  }
  route.turn = (best + 1) % route.count;
  return ports[best];
}

// The outermost IP addresses, protocol and UDP ports. A tunnel over bare IP has no ports.
std::uint64_t Switch::hash_flow(const Packet& packet) const {
  constexpr std::uint64_t kUdp = 17;
  constexpr std::uint64_t kRocePort = 4791;
  const std::uint64_t to_port = packet.encap ? packet.encap->udp_port : kRocePort;
  const std::uint64_t transport =
      to_port == 0 ? packet.encap->ip_protocol << 32
                   : kUdp << 32 | std::uint64_t{packet.udp_source_port()} << 16 | to_port;
  const std::uint64_t addresses = std::uint64_t{packet.source_ip} << 32 | packet.destination_ip;
  return mix(mix(salt_ ^ addresses) ^ transport);
}

bool Switch::marks(std::uint64_t queue_bytes) {
  const SwitchParams& params = domain_->params;
  if (!params.ecn || queue_bytes <= params.ecn_threshold_bytes) return false;
  if (queue_bytes > params.ecn_full_bytes) return true;
  const double ramp = static_cast<double>(queue_bytes - params.ecn_threshold_bytes) /
                      static_cast<double>(params.ecn_full_bytes - params.ecn_threshold_bytes);
  return static_cast<double>(mix(salt_ + ++draws_) >> 11) * 0x1p-53 < ramp * params.ecn_probability;
}

std::uint64_t Switch::shared_limit() const {
  const SwitchParams& params = domain_->params;
  const std::uint64_t free = params.shared_bytes - std::min(held_bytes_, params.shared_bytes);
  return static_cast<std::uint64_t>(params.shared_alpha * static_cast<double>(free));
}

}  // namespace hblsim
