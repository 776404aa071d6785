#include "driver_shim/kernel/cm/manager.h"

#include "driver_shim/kernel/cm/channel.h"

namespace hblsim::kernel::cm {
namespace {

template <class Map>
auto* find_in(Map& map, std::uint32_t handle) {
  const auto found = map.find(handle);
  return found == map.end() ? nullptr : &found->second;
}

Address address_in(PrivateData header, mad::Range field, std::uint16_t port) {
  const bool ipv4 = get(header, mad::ip_header::kIpVersion) == 4;
  Address address = Address::any(ipv4 ? AF_INET : AF_INET6);
  const PrivateData bytes = get(header, field).last(ipv4 ? 4 : 16);
  std::ranges::copy_backward(bytes, address.gid.end());
  address.port = port;
  return address;
}

}  // namespace

Manager::Manager(Machine& its_machine) : machine(its_machine) {
  agent.on_request = [this](Connection& connection, const Event& event, PrivateData header) {
    take_request(connection, event, header);
  };
}

Id& Manager::create(Channel& channel, std::uint16_t space, unsigned qp_type) {
  const std::uint32_t handle = id_handles_.take();
  return ids_.try_emplace(handle, *this, channel, handle, space, qp_type).first->second;
}

Id* Manager::find(std::uint32_t handle) { return find_in(ids_, handle); }

void Manager::list_resources(unsigned card, std::vector<NetlinkResource>& into) const {
  // Linux's rdma_cm_state for each Id::State.
  constexpr std::array kStates{0U, 7U, 1U, 2U, 3U, 4U, 8U, 5U, 6U};
  for (const auto& [handle, id] : ids_) {
    if (id.source() ? id.source()->port.card != card : id.state() != Id::State::kListening)
      continue;
    NetlinkResource& entry = into.emplace_back(
        NetlinkResource{RDMA_NLDEV_ATTR_RES_CM_ID,
                        {{RDMA_NLDEV_ATTR_RES_CM_IDN, handle},
                         {RDMA_NLDEV_ATTR_RES_PS, id.space()},
                         {RDMA_NLDEV_ATTR_RES_STATE, kStates.at(static_cast<unsigned>(id.state()))},
                         {RDMA_NLDEV_ATTR_RES_PID, id.channel->opener}}});
    if (id.source()) entry.fields[RDMA_NLDEV_ATTR_PORT_INDEX] = id.source()->port_num();
    id.local().encode(entry.addresses[RDMA_NLDEV_ATTR_RES_SRC_ADDR]);
    id.remote().encode(entry.addresses[RDMA_NLDEV_ATTR_RES_DST_ADDR]);
  }
}

void Manager::destroy(Id& id) {
  for (auto each = memberships_.begin(); each != memberships_.end();) {
    const auto& [handle, membership] = *each++;
    if (membership.id == &id) leave(handle);
  }
  std::vector<std::uint32_t> unreported;
  for (const Event& event : id.channel->take_events_of(id)) {
    if (type_of(event) == EventType::kConnectRequest) unreported.push_back(event.id);
  }
  const std::uint32_t handle = id.handle;
  ids_.erase(handle);
  id_handles_.give_back(handle);
  for (const std::uint32_t request : unreported) {
    if (Id* const passive = find(request)) destroy(*passive);
  }
}

void Manager::destroy_all_of(const Channel& channel) {
  for (auto each = ids_.begin(); each != ids_.end();) {
    const std::uint32_t handle = each->first;
    if (each->second.channel == &channel) destroy(each->second);
    each = ids_.upper_bound(handle);
  }
}

Cleanup Manager::bind(std::uint64_t service, Id& id) {
  return Cleanup([this, entry = bindings_.emplace(service, &id)] { bindings_.erase(entry); });
}

std::vector<Id*> Manager::bound_to(std::uint64_t service) const {
  std::vector<Id*> ids;
  for (auto [each, end] = bindings_.equal_range(service); each != end; ++each)
    ids.push_back(each->second);
  return ids;
}

// In a cycle through Linux's usual range, so that runs repeat.
std::uint16_t Manager::free_port(std::uint16_t space) {
  constexpr unsigned kFirst = 32768;
  constexpr unsigned kCount = 61000 - kFirst;
  for (unsigned tried = 0; tried < kCount; ++tried) {
    const auto port = static_cast<std::uint16_t>(kFirst + ports_given_++ % kCount);
    if (!bindings_.contains(service_id(space, port))) return port;
  }
  refuse(EADDRNOTAVAIL, "all {} ephemeral ports are in use; destroy some ids", kCount);
}

Id* Manager::listener(std::uint16_t space, const Address& address) const {
  for (Id* id : bound_to(service_id(space, address.port))) {
    if (id->state() == Id::State::kListening && id->takes(address)) return id;
  }
  return nullptr;
}

void Manager::take_request(Connection& connection, Event event, PrivateData header) {
  namespace ip = mad::ip_header;
  const std::uint64_t service = connection.service();
  const auto space = static_cast<std::uint16_t>(service >> 16);
  const Address local = address_in(header, ip::kDestination, static_cast<std::uint16_t>(service));
  const Address remote =
      address_in(header, ip::kSource, mad::get<std::uint16_t>(header, ip::kSourcePort));

  Id* const id = listener(space, local);
  if (id == nullptr || (id->qp_type() != 0 && id->qp_type() != connection.qp_type())) {
    machine.log.note("no listener",
                     fmt::format("rdma_cm: a request from {} is rejected: no id of its port space "
                                 "and QP type listens on {}",
                                 to_string(remote), to_string(local)));
    const bool card_has_service = std::ranges::any_of(bound_to(service), [&](const Id* other) {
      return other->state() == Id::State::kListening &&
             (!other->source() || other->source()->port.card == connection.path().source.port.card);
    });
    if (!card_has_service) connection.refuse_unknown_service();
    return agent.release(connection);
  }
  if (id->channel->requests_to(*id) >= id->backlog()) {
    machine.log.note("full backlog",
                     fmt::format("rdma_cm: the listener on {} has {} unread requests, so it drops "
                                 "the next; raise its backlog",
                                 to_string(id->local()), id->backlog()));
    // The sender of a REQ will try again.
    if (connection.qp_type() == IB_UVERBS_QPT_UD) connection.abandon();
    return agent.drop(connection);
  }
  Id& passive = create(*id->channel, space, connection.qp_type());
  passive.adopt(connection, local, remote);
  event.id = passive.handle;
  event.uid = id->cookie;
  id->channel->post(*id, event);
}

std::uint32_t Manager::join(Id& id, const Address& group, std::uint64_t cookie) {
  Event event = id.join(group);
  event.uid = cookie;
  event.id = membership_handles_.take();
  memberships_.emplace(event.id,
                       Membership{&id, 0, agent.work.after(machine.params.cm_work, [&id, event] {
                                    id.channel->post(id, event);
                                  })});
  return event.id;
}

Membership* Manager::membership(std::uint32_t handle) { return find_in(memberships_, handle); }

void Manager::leave(std::uint32_t handle) {
  const Id& id = *memberships_.at(handle).id;
  id.channel->discard_join(handle);
  membership_handles_.give_back(handle);
  memberships_.erase(memberships_.find(handle));
}

}  // namespace hblsim::kernel::cm
