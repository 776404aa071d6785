// rdma_cm before a connection: its commands, event channels, addresses, options and groups.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "tests/linux/rdma_cm.h"

namespace hblsim::test {

SocketAddress::SocketAddress(const char* text, std::uint16_t port) {
  auto& ipv4 = reinterpret_cast<sockaddr_in&>(storage);
  auto& ipv6 = reinterpret_cast<sockaddr_in6&>(storage);
  ipv4.sin_port = htons(port);
  storage.ss_family = inet_pton(AF_INET, text, &ipv4.sin_addr) == 1 ? AF_INET : AF_INET6;
  if (storage.ss_family == AF_INET6) require(inet_pton(AF_INET6, text, &ipv6.sin6_addr) == 1, text);
}

std::string text_of(const sockaddr* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const void* bytes = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  if (address->sa_family == AF_INET)
    bytes = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
  return inet_ntop(address->sa_family, bytes, text.data(), text.size()) != nullptr ? text.data()
                                                                                   : "none";
}

Id EventChannel::create(rdma_port_space space) const {
  rdma_cm_id* id = nullptr;
  require(rdma_create_id(events, &id, nullptr, space) == 0, "rdma_create_id");
  return {id, rdma_destroy_id};
}

Id EventChannel::bound(SocketAddress address, rdma_port_space space) const {
  Id id = create(space);
  require(rdma_bind_addr(id.get(), address.get()) == 0, "rdma_bind_addr");
  return id;
}

Id EventChannel::listener(std::uint16_t port, int backlog, rdma_port_space space) const {
  Id id = bound(SocketAddress("0.0.0.0", port), space);
  require(rdma_listen(id.get(), backlog) == 0, "rdma_listen");
  return id;
}

Id EventChannel::route(Id id, SocketAddress to) {
  require(rdma_resolve_addr(id.get(), nullptr, to.get(), 2000) == 0 &&
              next() == "ADDR_RESOLVED 0" && rdma_resolve_route(id.get(), 2000) == 0 &&
              next() == "ROUTE_RESOLVED 0",
          "resolving a route");
  return id;
}

std::string EventChannel::next(int timeout_ms) {
  pollfd wanted{events->fd, POLLIN};
  if (poll(&wanted, 1, timeout_ms) != 1) return "none";
  rdma_cm_event* event = nullptr;
  require(rdma_get_cm_event(events, &event) == 0, "rdma_get_cm_event");
  last = *event;
  const rdma_conn_param& given = event->param.conn;
  private_data = std::to_string(given.private_data_len);
  if (given.private_data != nullptr && event->event != RDMA_CM_EVENT_MULTICAST_JOIN) {
    const auto* text = static_cast<const char*>(given.private_data);
    private_data += " '" + std::string(text, strnlen(text, given.private_data_len)) + "'";
  }
  rdma_ack_cm_event(event);
  return rdma_event_str(last.event) + std::strlen("RDMA_CM_EVENT_") +
         (" " + std::to_string(last.status));
}

Id EventChannel::request() {
  require(next() == "CONNECT_REQUEST 0", "a connection request");
  return {last.id, rdma_destroy_id};
}

namespace {

template <class T>
std::string set_option(const Id& id, int name, T value, int level = RDMA_OPTION_ID) {
  return result(rdma_set_option(id.get(), level, name, &value, sizeof value));
}

std::string bind(const Id& id, const char* address, std::uint16_t port) {
  return result(rdma_bind_addr(id.get(), SocketAddress(address, port).get()));
}

std::string resolve(const Id& id, const char* address, int timeout_ms = 2000) {
  return result(
      rdma_resolve_addr(id.get(), nullptr, SocketAddress(address, 7000).get(), timeout_ms));
}

void check_channel() {
  EventChannel channel;
  const int fd = channel.events->fd;
  const Id id = channel.create();
  const int watcher = epoll_create1(0);
  epoll_event watched{EPOLLIN | EPOLLET};
  say("cm channel in epoll", result(epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &watched)));
  say("cm channel when empty", epoll_wait(watcher, &watched, 1, 0));
  fcntl(fd, F_SETFL, O_NONBLOCK);
  rdma_cm_event* event = nullptr;
  say("cm event without blocking", result(rdma_get_cm_event(channel.events, &event)));
  say("cm channel read", result(read(fd, &watched, sizeof watched)));
  resolve(id, kOwnAddress);
  say("cm channel with an event", epoll_wait(watcher, &watched, 1, 5000));
  close(watcher);

  EventChannel other;
  say("cm migrate", result(rdma_migrate_id(id.get(), other.events)));
  say("cm event left behind by migrate", channel.next(0));
  say("cm event taken along by migrate", other.next(0));
  rdma_migrate_id(id.get(), channel.events);
  resolve(other.create(), kOwnAddress);
  say("cm event of a destroyed id", other.next(100));
}

void check_binding() {
  const EventChannel channel;
  for (const char* address : {"0.0.0.0", "127.0.0.1", kOwnAddress, "198.18.200.1", "::", "::1",
                              "::ffff:198.18.0.1", "fe80::1"}) {
    const Id id = channel.create();
    const std::string answer = bind(id, address, 0);
    say(std::string("cm bind to [") + address + "]",
        answer + (id->verbs != nullptr ? ", a device" : "") +
            (rdma_get_src_port(id.get()) != 0 ? ", a port" : ""));
  }
  say("cm bind to a low port", bind(channel.create(), kOwnAddress, 80));
  say("cm bind for IPoIB", bind(channel.create(RDMA_PS_IPOIB), kOwnAddress, 0));
  say("cm bind twice", bind(channel.bound(SocketAddress()), kOwnAddress, 0));
  for (const char* first : {"0.0.0.0", kOwnAddress, "::"}) {
    const Id holder = channel.bound(SocketAddress(first, 7000));
    std::string answers = bind(channel.create(RDMA_PS_UDP), first, 7000);
    for (const char* second : {"0.0.0.0", kOwnAddress, "::"}) {
      answers += " " + bind(channel.create(), second, 7000);
    }
    say(std::string("cm binds beside [") + first + "]", answers);
  }
  const auto with = [&](int option, const char* address) {
    const Id id = channel.create();
    set_option(id, option, 1);
    return std::pair{id, bind(id, address, 7001)};
  };
  {
    const auto only = with(RDMA_OPTION_ID_AFONLY, "::");
    say("cm bind beside an IPv6-only id", bind(channel.create(), "0.0.0.0", 7001));
  }
  auto first = with(RDMA_OPTION_ID_REUSEADDR, kOwnAddress);
  auto second = with(RDMA_OPTION_ID_REUSEADDR, kOwnAddress);
  say("cm bind with REUSEADDR", second.second);
  say("cm listen on a shared port", result(rdma_listen(first.first.get(), 0)));
  second = {};
  say("cm listen once it is not shared", result(rdma_listen(first.first.get(), 0)));
  say("cm listen twice", result(rdma_listen(first.first.get(), 0)));
  say("cm REUSEADDR beside a listener", with(RDMA_OPTION_ID_REUSEADDR, kOwnAddress).second);
  const Id unbound = channel.create();
  say("cm listen with no bind", result(rdma_listen(unbound.get(), 0)));
  say("cm address after that", text_of(rdma_get_local_addr(unbound.get())));
}

void check_options() {
  const EventChannel channel;
  for (const auto& [state, id] : {std::pair{"new", channel.create()},
                                  {"bound", channel.bound(SocketAddress())},
                                  {"listening", channel.listener(7000)},
                                  {"UD", channel.create(RDMA_PS_UDP)}}) {
    std::string answers;
    for (int name = 0; name <= 4; ++name) {
      answers += set_option(id, name, std::uint8_t{1}) + "/";
      answers += set_option(id, name, 0) + "/";
      answers += set_option(id, name, 1) + " ";
    }
    answers += set_option(id, RDMA_OPTION_IB_PATH, 0, RDMA_OPTION_IB) + " ";
    say(std::string("cm options of a ") + state + " id", answers + set_option(id, 0, 0, 2));
  }
}

void check_resolving() {
  EventChannel channel;
  for (const char* address : {kOwnAddress, "127.0.0.1", "0.0.0.0", "203.0.113.1", "198.18.0.99"}) {
    const Id id = channel.create();
    std::string answer = resolve(id, address, 200);
    if (answer == "ok") answer = channel.next();
    say(std::string("cm resolve ") + address,
        answer + " from " + text_of(rdma_get_local_addr(id.get())));
  }
  say("cm resolve in another family", resolve(channel.bound(SocketAddress()), "::1"));
  say("cm resolve on a listener", resolve(channel.listener(7000), kOwnAddress));
  say("cm route when only bound",
      result(rdma_resolve_route(channel.bound(SocketAddress()).get(), 100)));

  const Id id = channel.create();
  set_option(id, RDMA_OPTION_ID_TOS, std::uint8_t{0x60});
  set_option(id, RDMA_OPTION_ID_ACK_TIMEOUT, std::uint8_t{12});
  resolve(id, kOwnAddress);
  channel.next();
  rdma_conn_param parameters{};
  say("cm connect with no route", result(rdma_connect(id.get(), &parameters)));
  say("cm route with no timeout", result(rdma_resolve_route(id.get(), 0)));
  rdma_resolve_route(id.get(), 100);
  say("cm route", channel.next());
  say("cm route twice", result(rdma_resolve_route(id.get(), 100)));
  say("cm resolve twice", resolve(id, kOwnAddress));
  const ibv_sa_path_rec& path = *id->route.path_rec;
  std::string fields;
  for (const int field :
       {id->route.num_paths, +id->port_num, +path.mtu, +path.hop_limit, +path.traffic_class,
        +path.packet_life_time, +path.pkey, path.reversible, +path.rate, +path.sgid.raw[15],
        +path.dgid.raw[12], +id->route.addr.addr.ibaddr.pkey}) {
    fields += std::to_string(field) + " ";
  }
  say("cm path", fields + ibv_get_device_name(id->verbs->device));

  const Id looped = channel.create();
  resolve(looped, "127.0.0.1");
  channel.next();
  say("cm route to 127.0.0.1", result(rdma_resolve_route(looped.get(), 100)));
}

void check_groups() {
  EventChannel channel;
  const auto join = [](const Id& id, const char* group) {
    return result(rdma_join_multicast(id.get(), SocketAddress(group).get(), id.get()));
  };
  say("cm join with no device", join(channel.create(RDMA_PS_UDP), "239.1.1.1"));
  say("cm join for RC", join(channel.bound(SocketAddress()), "239.1.1.1"));
  const Id id = channel.bound(SocketAddress(), RDMA_PS_UDP);
  say("cm join no group", join(id, "0.0.0.0"));
  say("cm join an IPv6 group", join(id, "ff0e::1"));
  say("cm join", join(id, "239.1.2.3"));
  say("cm join's event", channel.next());
  const rdma_ud_param& group = channel.last.param.ud;
  std::array<char, INET6_ADDRSTRLEN> gid{};
  inet_ntop(AF_INET6, &group.ah_attr.grh.dgid, gid.data(), gid.size());
  say("cm group", std::string(gid.data()) + " " + std::to_string(group.qp_num) + " " +
                      std::to_string(group.qkey) + " " +
                      std::to_string(group.ah_attr.grh.hop_limit) + " " +
                      std::to_string(group.ah_attr.port_num));
  say("cm group's context", group.private_data == id.get());
  say("cm leave", result(rdma_leave_multicast(id.get(), SocketAddress("239.1.2.3").get())));
  join(id, "239.1.2.4");
  rdma_leave_multicast(id.get(), SocketAddress("239.1.2.4").get());
  say("cm event of a group that was left", channel.next(100));
}

}  // namespace

// Each command with a body of zeros, then of ones, and then with no room for its reply.
void check_cm_commands() {
  std::string version;
  std::ifstream("/sys/class/misc/rdma_cm/abi_version") >> version;
  say("cm abi_version", version);
  const int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
  struct {
    std::uint32_t number;
    std::uint16_t in;
    std::uint16_t out;
    std::array<std::uint8_t, 512> body;
  } command{};
  for (std::uint32_t number = 0; number <= 23; ++number) {
    std::string answers;
    for (const auto& [fill, room] : {std::pair{0, 1024}, {0xFF, 1024}, {0, 0}}) {
      command = {number, sizeof command.body, static_cast<std::uint16_t>(room)};
      command.body.fill(static_cast<std::uint8_t>(fill));
      answers += " " + result(write(fd, &command, sizeof command));
    }
    say("cm command " + std::to_string(number), answers.substr(1));
  }
  command.number = 1;
  say("cm command shorter than a header", result(write(fd, &command, 4)));
  say("cm command shorter than it says", result(write(fd, &command, 16)));
  close(fd);
}

void check_cm_addresses() {
  check_channel();
  check_binding();
  check_options();
  check_resolving();
  check_groups();
}

}  // namespace hblsim::test
