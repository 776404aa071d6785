#include "driver_shim/kernel/cm/id.h"

#include <linux/capability.h>

#include "driver_shim/kernel/base/rdma_driver.h"
#include "driver_shim/kernel/base/wiring.h"
#include "driver_shim/kernel/cm/channel.h"
#include "driver_shim/kernel/cm/manager.h"

namespace hblsim::kernel::cm {
namespace {

using enum Id::State;

constexpr std::string_view kAddresses = "port P of hbl_N has 198.18.N.P";

// An IPv4 address counts only in its own family.
std::optional<Source> owner_of(const Machine& machine, const Address& address) {
  if (Address::of(address.gid, 0).family != address.family) return std::nullopt;
  return find_source(machine, address.gid);
}

formats::Bytes<mad::ip_header::kBytes> ip_header(const Address& from, const Address& to) {
  namespace header = mad::ip_header;
  formats::Bytes<header::kBytes> bytes{};
  const unsigned unused = from.family == AF_INET ? 12 : 0;
  set(bytes, header::kIpVersion, from.family == AF_INET ? 4 : 6);
  set(bytes, header::kSourcePort, from.port);
  set(std::span(bytes).subspan(unused), header::kSource, std::span(from.gid).subspan(unused));
  set(std::span(bytes).subspan(unused), header::kDestination, std::span(to.gid).subspan(unused));
  return bytes;
}

}  // namespace

Id::~Id() {
  if (connection_ != nullptr && !manager_.machine.stopping) manager_.agent.release(*connection_);
}

void Id::require(State state, std::string_view rule) const {
  constexpr std::array<std::string_view, 9> kNames{"is new",
                                                   "is bound",
                                                   "is resolving its address",
                                                   "has resolved its address",
                                                   "is resolving its route",
                                                   "has resolved its route",
                                                   "is listening",
                                                   "has been used to connect",
                                                   "is disconnected"};
  if (state_ != state) {
    refuse(EINVAL, "id {} {}; {}", handle, kNames.at(static_cast<unsigned>(state_)), rule);
  }
}

void Id::set_reuse_address(bool reuse) {
  if (!reuse || state_ == kListening) require(kIdle, "set REUSEADDR before binding it");
  reuse_address_ = reuse;
}

void Id::set_family_only(bool only) {
  if (state_ != kBound) require(kIdle, "set AFONLY before listening or resolving");
  family_only_ = only;
}

void Id::set_ack_timeout(std::uint8_t timeout) {
  if (qp_type_ != IB_UVERBS_QPT_RC && qp_type_ != IB_UVERBS_QPT_XRC_INI) {
    refuse(EINVAL, "only an id for RC or XRC_SEND has an ACK timeout");
  }
  ack_timeout_ = timeout;
}

void Id::check_port_is_free(const Address& address, bool reuse) const {
  const bool only = family_only_.value_or(address.family == AF_INET);
  for (const Id* other : manager_.bound_to(service_id(space_, address.port))) {
    const Address& taken = other->local_;
    if (other == this || (reuse && other->reuse_address_) ||
        (only && other->family_only_.value_or(taken.family == AF_INET) &&
         address.family != taken.family)) {
      continue;
    }
    const bool wildcard = address.is_any() || taken.is_any();
    if (wildcard || address.gid == taken.gid) {
      refuse(wildcard ? EADDRNOTAVAIL : EADDRINUSE,
             "id {} has {}, and all cards share one space of ports; choose another port",
             other->handle, to_string(taken));
    }
  }
}

void Id::bind(Call& call, const Address& address) {
  require(kIdle, "only a new one can be bound");
  if (address.is_link_local() && address.scope == 0) {
    refuse(EINVAL, "{} is link-local, so sin6_scope_id must name its interface",
           to_string(address));
  }
  std::optional<Source> source;
  if (!address.is_any()) {
    if (address.family == AF_IB) refuse(ENODEV, "on RoCE, give a port's address as IPv4 or IPv6");
    if (space_ == RDMA_PS_IPOIB) refuse(EINVAL, "RoCE has no RDMA_PS_IPOIB; use RDMA_PS_UDP");
    source = owner_of(manager_.machine, address);
    if (!source) {
      // Libraries try each of the machine's addresses.
      if (address.port == 0) answer_with(EADDRNOTAVAIL);
      refuse(EADDRNOTAVAIL, "no port that is up has {}; {}", to_string(address), kAddresses);
    }
  }
  if (address.port != 0 && address.port < IPPORT_RESERVED &&
      !call.caller().has_capability(CAP_NET_BIND_SERVICE)) {
    refuse(EACCES, "port {} is below 1024, which needs CAP_NET_BIND_SERVICE", address.port);
  }
  if (address.port != 0) check_port_is_free(address, reuse_address_);
  const std::uint16_t port = address.port != 0 ? address.port : manager_.free_port(space_);
  local_ = address;
  local_.port = port;
  if (local_.space == 0) local_.space = space_;
  remote_ = Address::any(address.family);
  source_ = source;
  binding_ = manager_.bind(service_id(space_, port), *this);
  state_ = kBound;
}

void Id::listen(Call& call, unsigned backlog) {
  constexpr unsigned kMaxBacklog = 1024;
  if (state_ != kIdle) require(kBound, "only a new or a bound one can listen");
  if (state_ == kIdle) bind(call, Address::any(AF_INET));
  if (reuse_address_) check_port_is_free(local_, false);
  reuse_address_ = false;
  backlog_ = backlog == 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  state_ = kListening;
}

bool Id::takes(const Address& address) const {
  if (local_.family == AF_IB) return false;
  if (!local_.is_any()) return local_.gid == address.gid;
  return local_.family == address.family || !family_only_.value_or(local_.family == AF_INET);
}

// Each rank is taken for a host with one card, so that its connections cross the fabric.
Source Id::choose_source(Call& call, const Address& to) const {
  const Machine& machine = manager_.machine;
  const std::optional<Source> peer = owner_of(machine, to);
  PortId port{static_cast<unsigned>(call.caller().rank() % machine.drivers.size()),
              peer ? peer->port.port : 0};
  if (to.is_link_local()) port = port_of_interface(machine, to.scope).value_or(port);
  if (const auto own = source_towards(machine, port, to);
      own && (!peer || machine.topology.joins(port, peer->port))) {
    return *own;
  }
  if (!peer) refuse(ENETUNREACH, "{} has no address to reach {}", to_string(port), to_string(to));
  return *peer;
}

void Id::resolve_address(Call& call, const Address& from, const Address& to, Time timeout) {
  const Machine& machine = manager_.machine;
  if (state_ != kBound) {
    require(kIdle, "only a new or a bound one can resolve an address");
    bind(call, from.family != 0 ? from : Address::any(to.family));
  }
  remote_ = to;
  if (local_.family != to.family) {
    refuse(EINVAL, "{} and {} must be of one family", to_string(local_), to_string(to));
  }
  if (to.is_any()) {
    if (!source_) {
      source_ = source_towards(machine, {0, 0}, Address::any(AF_INET));
      if (!source_) refuse(ENODEV, "hbl_0 port 1, which serves loopback addresses, is down");
      local_.make_loopback();
    }
    state_ = kResolvingAddress;
    return later(machine.params.cm_work, kAddressResolved, make_event(EventType::kAddressResolved));
  }
  if (to.family == AF_IB) refuse(ENODEV, "on RoCE, give a peer's address as IPv4 or IPv6");
  const std::optional<Source> peer = owner_of(machine, to);
  if (!peer && !to.is_multicast() && !is_on_link(to)) {
    refuse(ENETUNREACH, "no card has a route to {}; {}", to_string(to), kAddresses);
  }

  const Source source = source_ ? *source_ : choose_source(call, to);
  state_ = kResolvingAddress;
  if (to.is_multicast() ||
      (peer && (peer->port == source.port || machine.topology.joins(source.port, peer->port)))) {
    source_ = source;
    local_.gid = source.gid;
    return later(machine.params.cm_work, kAddressResolved, make_event(EventType::kAddressResolved));
  }
  if (peer) {
    check_route(call, machine.topology, fmt::format("id {}", handle), source.port,
                {.port = peer->port});
  } else {
    call.note("no neighbour", "no port that is up has {}, so the call will time out; {}",
              to_string(to), kAddresses);
  }
  later(timeout, kBound, make_event(EventType::kAddressError, -ETIMEDOUT));
}

void Id::later(Time delay, State state, const Event& event) {
  work_ = manager_.agent.work.after(delay, [this, state, event] {
    state_ = state;
    post(event);
  });
}

void Id::resolve_route() {
  require(kAddressResolved, "resolve a route once, after RDMA_CM_EVENT_ADDR_RESOLVED");
  if (local_.is_any()) {
    refuse(ENODEV, "RoCE has no route to {}; give a port's address: {}", to_string(remote_),
           kAddresses);
  }
  const Board& board = manager_.machine.drivers.at(source_->port.card)->board();
  path_ = {.source = *source_,
           .dgid = remote_.gid,
           .flow_label = (local_.port * 31U + remote_.port) & 0xF'FFFF,
           .traffic_class = traffic_class_,
           .mtu = static_cast<std::uint8_t>(board.active_mtu(source_->port.port))};
  if (ack_timeout_.value_or(0) != 0) path_->packet_lifetime = *ack_timeout_ - 1;
  state_ = kResolvingRoute;
  later(manager_.machine.params.cm_work, kRouteResolved, make_event(EventType::kRouteResolved));
}

void Id::set_path(const ib_path_rec_data& record) {
  require(kAddressResolved, "set a path in place of rdma_resolve_route");
  path_ = Path::decode(record, *source_);
  state_ = kRouteResolved;
  post(make_event(EventType::kRouteResolved));
}

void Id::own(Connection& connection) {
  connection_ = &connection;
  state_ = kConnecting;
  connection.on_event = [this](const Event& event) {
    const EventType type = type_of(event);
    if (state_ != (type == EventType::kTimewaitExit ? kDisconnected : kConnecting)) return;
    if (type == EventType::kDisconnected) state_ = kDisconnected;
    post(event);
  };
}

void Id::connect(const Offer& offer) {
  require(kRouteResolved, "connect once, after RDMA_CM_EVENT_ROUTE_RESOLVED");
  const std::optional<Source> peer = find_source(manager_.machine, path_->dgid);
  if (!peer || Address::of(peer->gid, 0).family != local_.family) {
    refuse(EINVAL, "RoCE connects only to a port's own address, which {} is not; {}",
           to_string(remote_), kAddresses);
  }
  Connection& connection = manager_.agent.create(*path_);
  Cleanup undo([&] { manager_.agent.drop(connection); });
  connection.connect(qp_type_, service_id(space_, remote_.port), ip_header(local_, remote_), offer);
  undo.cancel();
  own(connection);
}

void Id::adopt(Connection& connection, const Address& local, const Address& remote) {
  local_ = local;
  remote_ = remote;
  source_ = connection.path().source;
  if (qp_type_ != IB_UVERBS_QPT_UD) path_ = connection.path();
  passive_ = true;
  own(connection);
}

void Id::accept(const std::optional<Offer>& offer) {
  require(kConnecting, "only the id of a connection request can be accepted");
  try {
    offer ? connection_->accept(*offer) : connection_->establish();
  } catch (const Refusal&) {
    if (connection_->can_reject()) connection_->reject(Reason::kConsumer);
    throw;
  }
}

Connection& Id::connection() const {
  if (connection_ == nullptr) refuse(EINVAL, "id {} has never had a connection", handle);
  return *connection_;
}

ib_uverbs_qp_attr Id::qp_attributes(QpState state) const {
  ib_uverbs_qp_attr result{.qp_attr_mask = mask_of({"STATE", "PKEY_INDEX", "PORT"}),
                           .port_num = source_->port_num()};
  if (qp_type_ == IB_UVERBS_QPT_UD) {
    result.qp_attr_mask |= mask_of({"QKEY"});
    result.qkey = kDatagramQkey;
  } else if (connection_ == nullptr) {
    result.qp_attr_mask |= mask_of({"ACCESS_FLAGS"});
  } else {
    result = connection_->qp_attributes(state);
    if ((result.qp_attr_mask & mask_of({"TIMEOUT"})) != 0)
      result.timeout = ack_timeout_.value_or(result.timeout);
  }
  result.qp_state = static_cast<std::uint32_t>(state);
  return result;
}

Event Id::join(const Address& group) const {
  constexpr int kNotSupported = 524;  // Linux's own ENOTSUPP, which it lets out here
  if (state_ != kBound) require(kAddressResolved, "join after binding it or resolving an address");
  if (qp_type_ != IB_UVERBS_QPT_UD) refuse(EINVAL, "only an id for UD can join a group");
  if (group.is_zero()) refuse(EINVAL, "on RoCE, the group's address must be given");
  if (group.family != AF_INET) {
    refuse(kNotSupported, "on RoCE v2, Linux joins only IPv4 groups, such as 239.1.1.1");
  }
  Event event = make_event(EventType::kMulticastJoin);
  event.param.ud = {0xFF'FFFF, kDatagramQkey, Path{*source_, group.gid}.ah_attr()};
  return event;
}

void Id::post(Event event) {
  if (cookie == 0) return;
  event.uid = cookie;
  event.id = handle;
  channel->post(*this, event);
}

}  // namespace hblsim::kernel::cm
