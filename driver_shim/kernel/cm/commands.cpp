// The commands that librdmacm writes, as in Linux's ucma.c.
#include "driver_shim/kernel/cm/channel.h"
#include "driver_shim/kernel/cm/manager.h"

namespace hblsim::kernel::cm {
namespace {

constexpr std::size_t kOldEventBytes = offsetof(Event, reserved);

struct Request {
  template <class T>
  T command() const {
    T value{};
    call.copy_in("the command", body, writable_bytes_of(value));
    return value;
  }
  // Older libraries send it without its last field.
  template <class T>
  T command_with_ece() const {
    if (header.in < offsetof(T, ece)) refuse(EINVAL, "{} bytes are too few", header.in);
    T value{};
    call.copy_in(
        "the command", body,
        writable_bytes_of(value).first(header.in < sizeof(T) ? offsetof(T, ece) : sizeof(T)));
    return value;
  }

  void need_room(std::size_t bytes) const {
    if (header.out < bytes) refuse(ENOSPC, "the reply needs {} bytes, not {}", bytes, header.out);
  }
  // As much as the program has room for.
  void reply(std::uint64_t address, const auto& value) const {
    call.copy_out("response", address,
                  bytes_of(value).first(std::min<std::size_t>(header.out, sizeof value)));
  }

  Id& id_on(const Channel& owner, std::uint32_t handle) const {
    call.in("id={}", handle);
    Id* const found = manager.find(handle);
    if (found == nullptr) refuse(ENOENT, "there is no id {}; it may have been destroyed", handle);
    if (found->channel != &owner) refuse(EINVAL, "id {} is on another event channel", handle);
    return *found;
  }
  Id& id(std::uint32_t handle) const { return id_on(channel, handle); }
  Id& id_with_device(std::uint32_t handle) const {
    Id& found = id(handle);
    if (!found.source()) {
      refuse(EINVAL, "id {} has no device; resolve an address, or bind to a port's", handle);
    }
    return found;
  }

  // `bytes` is the size that the program gives, if it gives one.
  Address address(std::string_view field, const auto& given,
                  std::optional<std::size_t> bytes = std::nullopt) const {
    const unsigned family = bytes_of(given)[0] | bytes_of(given)[1] << 8;
    const std::size_t size = Address::size_of(family);
    if (size == 0 || size > sizeof given || size != bytes.value_or(size)) {
      refuse(EINVAL, "{} has family {}, but must be a whole address of AF_INET or AF_INET6", field,
             family);
    }
    const Address decoded = Address::decode(bytes_of(given));
    call.in("{}={}", field, to_string(decoded));
    return decoded;
  }

  Call& call;
  Manager& manager;
  Channel& channel;
  rdma_ucm_cmd_hdr header;
  std::uint64_t body;
};

void check_reserved(std::uint32_t reserved) {
  if (reserved != 0) refuse(EINVAL, "the reserved field must be 0");
}

// The model's clock cannot reach the longest, and no run waits for it.
Time milliseconds(std::uint32_t count) {
  return std::chrono::milliseconds(std::min<std::uint32_t>(count, INT32_MAX));
}

void create_id(const Request& request) {
  request.need_room(sizeof(rdma_ucm_create_id_resp));
  const auto given = request.command<rdma_ucm_create_id>();
  request.call.in("ps={:#x}", given.ps);
  unsigned qp_type = given.ps == RDMA_PS_TCP ? IB_UVERBS_QPT_RC : IB_UVERBS_QPT_UD;
  if (given.ps == RDMA_PS_IB) {
    qp_type = given.qp_type;
  } else if (given.ps != RDMA_PS_TCP && given.ps != RDMA_PS_UDP && given.ps != RDMA_PS_IPOIB) {
    refuse(EINVAL, "port space {:#x} must be RDMA_PS_TCP, RDMA_PS_UDP or RDMA_PS_IB", given.ps);
  }
  Id& id = request.manager.create(request.channel, given.ps, qp_type);
  Cleanup undo([&] { request.manager.destroy(id); });
  id.cookie = given.uid;
  request.reply(given.response, id.handle);
  request.call.out("id={}", id.handle);
  undo.cancel();
}

void destroy_id(const Request& request) {
  request.need_room(sizeof(rdma_ucm_destroy_id_resp));
  const auto given = request.command<rdma_ucm_destroy_id>();
  Id& id = request.id(given.id);
  const std::uint32_t events_read = id.events_read;
  request.manager.destroy(id);
  request.reply(given.response, events_read);
}

void bind_to(const Request& request, std::uint32_t handle, const Address& address) {
  Id& id = request.id(handle);
  id.bind(request.call, address);
  request.call.out("port={}", id.local().port);
}

void bind_ip(const Request& request) {
  const auto given = request.command<rdma_ucm_bind_ip>();
  bind_to(request, given.id, request.address("addr", given.addr));
}

void bind(const Request& request) {
  const auto given = request.command<rdma_ucm_bind>();
  check_reserved(given.reserved);
  bind_to(request, given.id, request.address("addr", given.addr, given.addr_size));
}

void resolve_ip(const Request& request) {
  const auto given = request.command<rdma_ucm_resolve_ip>();
  const Address from =
      given.src_addr.sin6_family != 0 ? request.address("src", given.src_addr) : Address{};
  const Address to = request.address("dst", given.dst_addr);
  request.id(given.id).resolve_address(request.call, from, to, milliseconds(given.timeout_ms));
}

void resolve_address(const Request& request) {
  const auto given = request.command<rdma_ucm_resolve_addr>();
  check_reserved(given.reserved);
  const Address from =
      given.src_size != 0 ? request.address("src", given.src_addr, given.src_size) : Address{};
  const Address to = request.address("dst", given.dst_addr, given.dst_size);
  request.id(given.id).resolve_address(request.call, from, to, milliseconds(given.timeout_ms));
}

void resolve_route(const Request& request) {
  const auto given = request.command<rdma_ucm_resolve_route>();
  Id& id = request.id_with_device(given.id);
  if (given.timeout_ms == 0) refuse(EINVAL, "timeout_ms must not be 0");
  id.resolve_route();
}

void describe_device(const Request& request, const Id& id, auto& reply) {
  if (!id.source()) return;
  reply.node_guid = htobe64(request.manager.agent.guid(id.source()->port));
  reply.port_num = id.source()->port_num();
  reply.ibdev_index = id.source()->port.card;
}

void query_route(const Request& request) {
  request.need_room(offsetof(rdma_ucm_query_route_resp, ibdev_index));
  const auto given = request.command<rdma_ucm_query>();
  const Id& id = request.id(given.id);
  rdma_ucm_query_route_resp reply{.num_paths = id.path() ? 1U : 0U};
  id.local().encode(writable_bytes_of(reply.src_addr));
  id.remote().encode(writable_bytes_of(reply.dst_addr));
  describe_device(request, id, reply);
  if (id.path()) {
    reply.ib_route[0] = id.path()->describe();
  } else if (id.source()) {
    std::ranges::copy(id.local().gid, reply.ib_route[0].sgid);
    std::ranges::copy(id.remote().gid, reply.ib_route[0].dgid);
    reply.ib_route[0].pkey = kPkey;
  }
  request.reply(given.response, reply);
}

void query_path(const Request& request, const Id& id, std::uint64_t response) {
  const std::array<std::uint32_t, 2> count{id.path() ? 1U : 0U};
  request.need_room(sizeof count);
  request.reply(response, count);
  if (id.path() && request.header.out >= sizeof count + sizeof(ib_path_rec_data)) {
    request.reply(response + sizeof count, id.path()->encode(id.path_service()));
  }
}

void query(const Request& request) {
  const auto given = request.command<rdma_ucm_query>();
  const Id& id = request.id(given.id);
  request.call.in("option={}", given.option);
  if (given.option == RDMA_USER_CM_QUERY_PATH) return query_path(request, id, given.response);
  if (given.option > RDMA_USER_CM_QUERY_GID) refuse(ENOSYS, "option must be 0, 1 or 2");

  request.need_room(offsetof(rdma_ucm_query_addr_resp, ibdev_index));
  rdma_ucm_query_addr_resp reply{};
  const auto put = [&](Address address, auto& into) {
    if (given.option == RDMA_USER_CM_QUERY_GID && address.family != AF_IB) {
      address = {AF_IB, id.source() ? address.gid : Gid{}, address.port, 0, id.space()};
    }
    address.encode(writable_bytes_of(into));
    return static_cast<std::uint16_t>(Address::size_of(address.family));
  };
  reply.src_size = put(id.local(), reply.src_addr);
  reply.dst_size = put(id.remote(), reply.dst_addr);
  describe_device(request, id, reply);
  request.reply(given.response, reply);
}

bool lacks_listener(const Request& request) {
  const Id* const id = request.manager.find(request.command_with_ece<rdma_ucm_connect>().id);
  return id != nullptr && id->channel == &request.channel &&
         id->state() == Id::State::kRouteResolved && !id->remote().is_any() &&
         request.manager.listener(id->space(), id->remote()) == nullptr;
}

void connect(const Request& request) {
  const auto given = request.command_with_ece<rdma_ucm_connect>();
  if (given.conn_param.valid == 0) refuse(EINVAL, "conn_param must be valid");
  Id& id = request.id_with_device(given.id);
  request.call.in("qp_num={}", given.conn_param.qp_num);
  id.connect({given.conn_param, given.ece});
}

void listen(const Request& request) {
  const auto given = request.command<rdma_ucm_listen>();
  request.id(given.id).listen(request.call, given.backlog);
}

void accept(const Request& request) {
  const auto given = request.command_with_ece<rdma_ucm_accept>();
  Id& id = request.id_with_device(given.id);
  if (given.conn_param.valid == 0) return id.accept(std::nullopt);
  request.call.in("qp_num={}", given.conn_param.qp_num);
  id.accept(Offer{given.conn_param, given.ece});
  id.cookie = given.uid;
}

void reject(const Request& request) {
  const auto given = request.command<rdma_ucm_reject>();
  const Reason reason = given.reason == 0 ? Reason::kConsumer : static_cast<Reason>(given.reason);
  if (reason != Reason::kConsumer && reason != Reason::kVendorOption) {
    refuse(EINVAL, "reason {} must be 28 (consumer) or 35 (vendor option)", given.reason);
  }
  request.id_with_device(given.id).connection().reject(
      reason, {given.private_data, given.private_data_len});
}

void disconnect(const Request& request) {
  request.id_with_device(request.command<rdma_ucm_disconnect>().id).connection().disconnect();
}

void init_qp_attr(const Request& request) {
  request.need_room(sizeof(ib_uverbs_qp_attr));
  const auto given = request.command<rdma_ucm_init_qp_attr>();
  if (given.qp_state > static_cast<unsigned>(QpState::kError)) {
    refuse(EINVAL, "qp_state {} is no state", given.qp_state);
  }
  const Id& id = request.id_with_device(given.id);
  const auto state = static_cast<QpState>(given.qp_state);
  request.call.in("state={}", name_of(state));
  request.reply(given.response, id.qp_attributes(state));
}

void get_event(const Request& request) {
  request.need_room(kOldEventBytes);
  const auto given = request.command<rdma_ucm_get_event>();
  const Event& event = request.channel.next_event();
  request.reply(given.response, event);
  request.call.out("id={}, event={}, status={}", event.id, name_of(type_of(event)),
                   static_cast<int>(event.status));
  request.channel.pop_event();
}

void set_path(const Request& request, const rdma_ucm_set_option& given) {
  constexpr std::uint32_t kWanted = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
  ib_path_rec_data record{};
  for (std::uint32_t at = 0; given.optlen % sizeof record == 0 && at < given.optlen;
       at += sizeof record) {
    request.call.copy_in("optval", given.optval + at, writable_bytes_of(record));
    if (record.flags == kWanted) return request.id_with_device(given.id).set_path(record);
  }
  refuse(EINVAL, "optval must be whole path records, one of them with flags {:#x}", kWanted);
}

void set_option(const Request& request) {
  const auto given = request.command<rdma_ucm_set_option>();
  if (given.optlen > 4 << 20)
    refuse(EINVAL, "optlen is {}, but must be the option's size", given.optlen);
  Id& id = request.id(given.id);
  request.call.in("level={}, optname={}", given.level, given.optname);
  if (given.level == RDMA_OPTION_IB && given.optname == RDMA_OPTION_IB_PATH)
    return set_path(request, given);
  if (given.level != RDMA_OPTION_ID || given.optname > RDMA_OPTION_ID_ACK_TIMEOUT) {
    refuse(ENOSYS, "the options are TOS, REUSEADDR, AFONLY, ACK_TIMEOUT and IB_PATH");
  }
  const bool flag =
      given.optname == RDMA_OPTION_ID_REUSEADDR || given.optname == RDMA_OPTION_ID_AFONLY;
  const std::size_t bytes = flag ? sizeof(int) : 1;
  if (given.optlen != bytes) refuse(EINVAL, "optlen is {}, but must be {}", given.optlen, bytes);
  int value = 0;
  request.call.copy_in("optval", given.optval, writable_bytes_of(value).first(bytes));
  const auto byte = static_cast<std::uint8_t>(value);
  if (given.optname == RDMA_OPTION_ID_TOS) id.set_traffic_class(byte);
  if (given.optname == RDMA_OPTION_ID_REUSEADDR) id.set_reuse_address(value != 0);
  if (given.optname == RDMA_OPTION_ID_AFONLY) id.set_family_only(value != 0);
  if (given.optname == RDMA_OPTION_ID_ACK_TIMEOUT) id.set_ack_timeout(byte);
}

void notify(const Request& request) {
  constexpr std::uint32_t kCommunicationEstablished = 4;  // of ibv_event_type
  const auto given = request.command<rdma_ucm_notify>();
  Connection& connection = request.id_with_device(given.id).connection();
  if (given.event != kCommunicationEstablished) {
    refuse(EINVAL, "event {} must be IBV_EVENT_COMM_EST", given.event);
  }
  connection.notify_established();
}

void join_group(const Request& request, const auto& given, const Address& group) {
  request.need_room(sizeof(rdma_ucm_create_id_resp));
  const std::uint32_t handle =
      request.manager.join(request.id_with_device(given.id), group, given.uid);
  Cleanup undo([&] { request.manager.leave(handle); });
  request.reply(given.response, handle);
  undo.cancel();
}

void join_ip(const Request& request) {
  const auto given = request.command<rdma_ucm_join_ip_mcast>();
  join_group(request, given, request.address("addr", given.addr));
}

void join(const Request& request) {
  const auto given = request.command<rdma_ucm_join_mcast>();
  if (given.join_flags >= RDMA_MC_JOIN_FLAG_RESERVED) {
    refuse(EINVAL, "join_flags {} must be 0 (full member) or 1 (send only)", given.join_flags);
  }
  join_group(request, given, request.address("addr", given.addr, given.addr_size));
}

void leave(const Request& request) {
  request.need_room(sizeof(rdma_ucm_destroy_id_resp));
  const auto given = request.command<rdma_ucm_destroy_id>();
  const Membership* const membership = request.manager.membership(given.id);
  if (membership == nullptr) refuse(ENOENT, "there is no membership {}", given.id);
  request.id(membership->id->handle);
  const std::uint32_t events_read = membership->events_read;
  request.manager.leave(given.id);
  // Senders that destroy their QP next count on this for their last datagrams to get out.
  request.call.caller().sleep(request.manager.machine.params.cm_leave);
  request.reply(given.response, events_read);
}

void migrate(const Request& request) {
  const auto given = request.command<rdma_ucm_migrate_id>();
  const auto fd = static_cast<int>(given.fd);
  const auto old = std::dynamic_pointer_cast<Channel>(request.call.caller().file(fd));
  if (!old) {
    refuse(request.call.caller().inode(fd) ? EINVAL : ENOENT, "fd {} must be an event channel", fd);
  }
  Id& id = request.id_on(*old, given.id);
  id.channel = &request.channel;
  for (const Event& event : old->take_events_of(id)) {
    Id* const passive = request.manager.find(event.id);
    if (passive != nullptr && type_of(event) == EventType::kConnectRequest)
      passive->channel = &request.channel;
    request.channel.post(id, event);
  }
  request.call.copy_out("response", given.response, bytes_of(id.events_read));
}

struct Command {
  std::string_view name;
  void (*serve)(const Request&);
};

// In the order of their numbers.
constexpr auto kCommands = std::to_array<Command>({
    {"rdma_create_id", create_id},
    {"rdma_destroy_id", destroy_id},
    {"rdma_bind_addr", bind_ip},
    {"rdma_resolve_addr", resolve_ip},
    {"rdma_resolve_route", resolve_route},
    {"rdma_query", query_route},
    {"rdma_connect", connect},
    {"rdma_listen", listen},
    {"rdma_accept", accept},
    {"rdma_reject", reject},
    {"rdma_disconnect", disconnect},
    {"rdma_init_qp_attr", init_qp_attr},
    {"rdma_get_cm_event", get_event},
    {},
    {"rdma_set_option", set_option},
    {"rdma_notify", notify},
    {"rdma_join_multicast", join_ip},
    {"rdma_leave_multicast", leave},
    {"rdma_migrate_id", migrate},
    {"rdma_query", query},
    {"rdma_bind_addr", bind},
    {"rdma_resolve_addr", resolve_address},
    {"rdma_join_multicast", join},
});
static_assert(kCommands.size() == RDMA_USER_CM_CMD_JOIN_MCAST + 1);

}  // namespace

std::vector<std::string_view> Manager::command_names() {
  std::vector<std::string_view> names;
  for (const Command& command : kCommands) {
    if (command.serve != nullptr) names.push_back(command.name);
  }
  return names;
}

int Channel::write(Process& caller, std::uint64_t address, std::uint64_t bytes, bool may_wait) {
  rdma_ucm_cmd_hdr header{};
  // Waiting for an event leaves no line in the trace.
  if (!readable() && caller.read(address, writable_bytes_of(header)) &&
      header.cmd == RDMA_USER_CM_CMD_GET_EVENT && header.out >= kOldEventBytes &&
      sizeof header + header.in <= bytes) {
    return EAGAIN;
  }
  return Call::serve(machine(), caller, "rdma_cm", Syscall::kWrite, [&](Call& call) {
    if (bytes < sizeof header) refuse(EINVAL, "{} bytes are too few for a header", bytes);
    call.copy_in("the header", address, writable_bytes_of(header));
    if (header.cmd >= kCommands.size()) refuse(EINVAL, "there is no command {}", header.cmd);
    if (sizeof header + header.in > bytes) {
      refuse(EINVAL, "the header announces {} more bytes than were written",
             sizeof header + header.in - bytes);
    }
    const Command& command = kCommands.at(header.cmd);
    if (command.serve == nullptr) refuse(ENOSYS, "Linux has no command to read an option");
    const Request request{call, manager_, *this, header, address + sizeof header};
    // The shim asks again, and only the last time is a call that --fault counts.
    if (may_wait && command.serve == connect && lacks_listener(request)) answer_with(EINPROGRESS);
    call.begin(command.name);
    command.serve(request);
  });
}

}  // namespace hblsim::kernel::cm
