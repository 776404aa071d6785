#include "driver_shim/preload/ports.h"

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "driver_shim/preload/descriptors.h"
#include "driver_shim/preload/session.h"

namespace hblsim::preload {
namespace {

using channel::Port;

constexpr IpAddress kAny6{};
constexpr IpAddress kLoopback6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr IpAddress kLoopback4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};

bool is_wildcard(const IpAddress& address) { return address == kAny4 || address == kAny6; }
bool is_loopback(const IpAddress& address) {
  return address == kLoopback6 || (is_ipv4(address) && address[12] == 127);
}

IpAddress run_address() {
  IpAddress address = kLoopback4;
  const auto pid = static_cast<unsigned>(session.simulator_pid);
  address[13] = static_cast<std::uint8_t>(128 + (pid >> 16));
  address[14] = static_cast<std::uint8_t>(pid >> 8);
  address[15] = static_cast<std::uint8_t>(pid);
  return address;
}

Endpoint ask(long getsockname_or_getpeername, int fd) {
  sockaddr_in6 name{};
  socklen_t size = sizeof name;
  const bool known = sys(getsockname_or_getpeername, fd, &name, &size) == 0;
  return known ? Endpoint::from(&name, size) : Endpoint{};
}

void set_option(long fd, int level, int name, int value) {
  sys(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

bool covers(const IpAddress& bound, bool ipv6_only, const IpAddress& address) {
  if (bound == kAny6) return !is_ipv4(address) || !ipv6_only;
  return bound == kAny4 ? is_ipv4(address) : bound == address;
}

// What a private socket is really bound to. A UDP socket keeps its family, since one that sends to
// it may be bound already, and for IPv6 only.
IpAddress stand_in(bool udp, const IpAddress& address) {
  return udp && !is_ipv4(address) ? kLoopback6 : run_address();
}

Endpoint real_name(const Port& port) {
  const IpAddress address = port.is_private ? stand_in(port.is_udp, port.address) : port.address;
  return {static_cast<sa_family_t>(is_ipv4(address) ? AF_INET : AF_INET6), address, port.real_port};
}

// Linux gives out a port again, so the last to bind it counts.
const Port* private_port(const Endpoint& real, bool udp) {
  if (real.address != stand_in(udp, real.address)) return nullptr;
  const Port* found = nullptr;
  for (const Port& port : session.channel->ports) {
    if (port.real_port == real.port && port.is_udp == udp && (port.is_private || udp) &&
        covers(real_name(port).address, port.ipv6_only, real.address) &&
        (found == nullptr || port.turn > found->turn)) {
      found = &port;
    }
  }
  return found != nullptr && found->is_private ? found : nullptr;
}

// A socket that lasts for a moment, to ask Linux about a real address.
struct Probe {
  Probe(sa_family_t family, bool udp)
      : fd(static_cast<int>(
            sys(SYS_socket, family, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC))) {}
  ~Probe() { sys(SYS_close, fd); }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  int fd;
};

// An entry lasts for the whole run, so Linux is asked whether a socket still has its real port: by
// a bind with these options.
bool is_held(const Port& port, int reuse_address, int reuse_port) {
  const Endpoint real = real_name(port);
  const Probe probe(real.family, port.is_udp);
  set_option(probe.fd, SOL_SOCKET, SO_REUSEADDR, reuse_address);
  set_option(probe.fd, SOL_SOCKET, SO_REUSEPORT, reuse_port);
  set_option(probe.fd, IPPROTO_IPV6, IPV6_V6ONLY, port.ipv6_only ? 1 : 0);
  if (real.give_to(SYS_bind, probe.fd) != -EADDRINUSE) return false;
  return !port.is_private || private_port(real, port.is_udp) == &port;
}

// A real UDP port for a card's address. It is the same number if that is free, so that a socket can
// be connected to it before it is bound.
in_port_t free_udp_port(const Endpoint& wanted) {
  Endpoint real{wanted.family, stand_in(true, wanted.address), wanted.port};
  const Probe probe(real.family, true);
  if (real.give_to(SYS_bind, probe.fd) != 0) {
    real.port = 0;
    real.give_to(SYS_bind, probe.fd);
  }
  return Endpoint::own(probe.fd).port;
}

// What a socket has bound, or is about to.
struct Binding {
  bool is(const Port& entry) const {
    return entry.real_port != 0 && entry.port == port && entry.address == address &&
           entry.is_udp == is_udp && entry.ipv6_only == ipv6_only && entry.is_private == is_private;
  }

  Port* entry() const {
    auto& ports = session.channel->ports;
    Port* found = std::ranges::find_if(ports, [&](const Port& one) { return is(one); });
    return found != ports.end() ? found : nullptr;
  }

  // Linux itself finds a clash between two sockets with one entry.
  bool clashes(int fd) const {
    return std::ranges::any_of(session.channel->ports, [&](const Port& other) {
      return other.real_port != 0 && other.port == port && other.is_udp == is_udp &&
             (other.is_private || is_private) && !is(other) &&
             (covers(address, ipv6_only, other.address) ||
              covers(other.address, other.ipv6_only, address)) &&
             is_held(other, socket_option(fd, SOL_SOCKET, SO_REUSEADDR),
                     socket_option(fd, SOL_SOCKET, SO_REUSEPORT));
    });
  }

  // Gives whether there was room.
  bool record(in_port_t real_port) const {
    Port* added = entry();
    if (added == nullptr) added = session.channel->ports.grow();
    if (added == nullptr) return false;
    added->address = address;
    added->is_udp = is_udp;
    added->ipv6_only = ipv6_only;
    added->is_private = is_private;
    added->port = port;
    added->turn = ++session.channel->binds;
    added->real_port = real_port;
    return true;
  }

  IpAddress address;
  in_port_t port;
  bool is_udp;
  bool ipv6_only;
  bool is_private;
};

Binding binding_for(int fd, const Endpoint& name, bool is_private) {
  return {name.address, name.port, is_udp(fd),
          name.address == kAny6 && socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0, is_private};
}

void record_real_name(int fd) {
  const Endpoint name = Endpoint::own(fd);
  binding_for(fd, name, false).record(name.port);
}

// Where Linux sends a connection to this address, and where it comes from.
IpAddress destination(const IpAddress& address) {
  return address == kAny4 ? kLoopback4 : address == kAny6 ? kLoopback6 : address;
}
IpAddress source(const IpAddress& address) {
  return is_ipv4(address) && is_loopback(address) ? kLoopback4 : address;
}

// The entry of the run's socket that takes what is sent to an address, or null.
const Port* receiver_at(const IpAddress& address, in_port_t number, bool udp) {
  const Port* best = nullptr;
  for (const Port& port : session.channel->ports) {
    // A TCP socket that is bound but not yet listening may pass this test, and then refuses.
    if (port.real_port != 0 && port.port == number && port.is_udp == udp &&
        covers(port.address, port.ipv6_only, address) &&
        (best == nullptr || is_wildcard(best->address)) && is_held(port, udp ? 0 : 1, 0)) {
      best = &port;
    }
  }
  return best;
}

// The real address by which `address` reaches its receiver.
IpAddress way_to(const Port& receiver, const IpAddress& address) {
  if (receiver.is_private) return real_name(receiver).address;
  if (!on_cards_network(address)) return address;
  return receiver.ipv6_only || (receiver.is_udp && !is_ipv4(address)) ? kLoopback6 : kLoopback4;
}

// A socket gets its port before it sends, since the receiver may look it up at once.
void take_port(int fd) {
  if (const Endpoint own = Endpoint::own(fd); own.port == 0)
    Endpoint{own.family, own.family == AF_INET ? kAny4 : kAny6}.give_to(SYS_bind, fd);
}

channel::Connection& connection_from(in_port_t real_port, bool udp) {
  return session.channel->connections[udp ? 1 : 0][real_port];
}

// A connection from `client` to `server`, both real, if a program of the run made it.
const channel::Connection* connection(const Endpoint& client, const Endpoint& server, bool udp) {
  if (client.family == AF_UNSPEC || server.family == AF_UNSPEC) return nullptr;
  const channel::Connection& made = connection_from(client.port, udp);
  if (made.real_port == 0 || made.real_port != server.port) return nullptr;
  if (private_port(server, udp) != nullptr) return &made;
  const bool matches = on_cards_network(made.address)
                           ? is_loopback(server.address) || is_wildcard(server.address)
                           : made.address == server.address;
  return matches && is_this_machine(client) ? &made : nullptr;
}

// One end of a socket, whose `other` end may be unset.
Endpoint visible(Endpoint end, const Endpoint& other, bool udp) {
  Endpoint seen = end;
  const Port* const port = private_port(end, udp);
  if (port != nullptr) seen = {end.family, port->address, port->port};
  if (const auto* made = connection(other, end, udp)) {
    if (!udp || port == nullptr) seen = {end.family, made->address, made->port};
  } else if (const auto* own = connection(end, other, udp)) {
    const bool stands_in = other.address == run_address() || on_cards_network(own->address);
    const bool chosen =
        port != nullptr ? !is_wildcard(port->address)
                        : !stands_in || (end.address != kLoopback4 && end.address != kLoopback6);
    if (!chosen) seen.address = source(own->address);
  }
  return seen;
}

channel::DeviceBinding* device_binding(int fd) {
  auto& all = session.channel->device_bindings;
  if (all.used == 0) return nullptr;
  auto* const found = std::ranges::find(all, socket_inode(fd), &channel::DeviceBinding::inode);
  return found != all.end() ? found : nullptr;
}

bool is_on_card(int fd) {
  const Port* const port = private_port(Endpoint::own(fd), is_udp(fd));
  return (port != nullptr && on_cards_network(port->address)) || bound_device(fd) != nullptr;
}

}  // namespace

Endpoint Endpoint::from(const void* name, socklen_t size) {
  sockaddr_in6 six{};
  sockaddr_in four{};
  if (name == nullptr || size < sizeof four) return {};
  std::memcpy(&four, name, sizeof four);
  Endpoint endpoint{four.sin_family, kAny4, four.sin_port};
  if (four.sin_family == AF_INET) {
    std::memcpy(&endpoint.address[12], &four.sin_addr, 4);
    return endpoint;
  }
  if (four.sin_family != AF_INET6 || size < offsetof(sockaddr_in6, sin6_scope_id)) return {};
  std::memcpy(&six, name, size < sizeof six ? offsetof(sockaddr_in6, sin6_scope_id) : sizeof six);
  std::memcpy(endpoint.address.data(), &six.sin6_addr, 16);
  if (IN6_IS_ADDR_MULTICAST(&six.sin6_addr) && six.sin6_scope_id != 0) return {};
  if (!is_link_local(endpoint.address)) return endpoint;
  const Interface* const link = six.sin6_scope_id != 0 ? interface_numbered(six.sin6_scope_id)
                                                       : interface_with(endpoint.address);
  return link != nullptr ? endpoint : Endpoint{};
}

Endpoint Endpoint::own(int fd) { return ask(SYS_getsockname, fd); }
Endpoint Endpoint::peer(int fd) { return ask(SYS_getpeername, fd); }

socklen_t Endpoint::write(void* name, socklen_t room) const {
  sockaddr_in four{AF_INET, port};
  sockaddr_in6 six{AF_INET6, port};
  std::memcpy(&four.sin_addr, &address[12], 4);
  std::memcpy(&six.sin6_addr, address.data(), 16);
  if (const Interface* link = is_link_local(address) ? interface_with(address) : nullptr)
    six.sin6_scope_id = link->index;
  const socklen_t size = family == AF_INET ? sizeof four : sizeof six;
  std::memcpy(name, family == AF_INET ? static_cast<void*>(&four) : &six, std::min(size, room));
  return size;
}

long Endpoint::give_to(long bind_or_connect, long fd) const {
  sockaddr_in6 name{};
  return sys(bind_or_connect, fd, &name, write(&name, sizeof name));
}

bool is_udp(int fd) { return socket_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP; }

int protocol_for(int fd, const Endpoint& endpoint) {
  if (endpoint.family == AF_UNSPEC) return 0;
  const int protocol = socket_option(fd, SOL_SOCKET, SO_PROTOCOL);
  if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) return 0;
  const int domain = socket_option(fd, SOL_SOCKET, SO_DOMAIN);
  // A UDP socket for IPv6 also sends to IPv4 addresses.
  const bool fits = domain == endpoint.family || (domain == AF_INET6 && protocol == IPPROTO_UDP);
  return fits && socket_option(fd, SOL_SOCKET, SO_TYPE) != SOCK_RAW ? protocol : 0;
}

bool is_this_machine(Endpoint endpoint) {
  if (is_loopback(endpoint.address) || is_wildcard(endpoint.address)) return true;
  if (endpoint.on_cards_network()) return interface_with(endpoint.address) != nullptr;
  endpoint.port = 0;
  return endpoint.give_to(SYS_bind, Probe(endpoint.family, true).fd) == 0;
}

long bind_port(int fd, const Endpoint& wanted) {
  const bool udp = is_udp(fd);
  const bool on_card = wanted.on_cards_network();
  if (on_card && !is_this_machine(wanted)) return -EADDRNOTAVAIL;
  const bool local = is_wildcard(wanted.address) || is_loopback(wanted.address);
  Binding binding = binding_for(fd, wanted, on_card || (local && !udp && wanted.port != 0));
  if (wanted.port != 0 && binding.clashes(fd)) return -EADDRINUSE;
  if (!binding.is_private) {
    const long result = wanted.give_to(SYS_bind, fd);
    if (result == 0) record_real_name(fd);
    return result;
  }
  Endpoint real{wanted.family, stand_in(udp, wanted.address)};
  if (const Port* const known = binding.entry(); known != nullptr && is_held(*known, 0, 0)) {
    real.port = known->real_port;
  } else if (udp && wanted.port != 0) {
    real.port = free_udp_port(wanted);
  }
  const int ipv6_only = socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY);
  if (!udp) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (const long error = real.give_to(SYS_bind, fd)) {
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only);
    return error;
  }
  real = Endpoint::own(fd);
  if (wanted.port == 0) binding.port = real.port;
  return binding.record(real.port) ? 0 : -ENOBUFS;
}

long listen_tcp(int fd, int backlog) {
  const Endpoint real = Endpoint::own(fd);
  const Port* const port = private_port(real, false);
  const Binding binding = port != nullptr
                              ? Binding{port->address, port->port, false, port->ipv6_only, true}
                              : binding_for(fd, real, false);
  if (real.port != 0 && binding.clashes(fd)) return -EADDRINUSE;
  const long result = sys(SYS_listen, fd, backlog);
  if (result == 0 && real.port == 0) record_real_name(fd);
  return result;
}

std::optional<long> connect_inside_run(int fd, const Endpoint& target) {
  const IpAddress address = destination(target.address);
  const Port* const listener = receiver_at(address, target.port, false);
  if (listener == nullptr) return {};
  const Endpoint real{target.family, way_to(*listener, address), listener->real_port};
  // Linux would drop such a SYN in silence.
  if (is_ipv4(Endpoint::own(fd).address) && !is_ipv4(real.address)) return -ENETUNREACH;
  if (real.address != address) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  take_port(fd);
  const auto record = [&] {
    connection_from(Endpoint::own(fd).port, false) = {address, target.port, real.port};
  };
  record();
  const long result = real.give_to(SYS_connect, fd);
  record();  // a socket that was refused before gets another port
  return result;
}

long aim_datagrams(int fd, Endpoint& target) {
  if (protocol_for(fd, target) != IPPROTO_UDP) return -ENETUNREACH;
  if (!is_this_machine(target) || is_pinned_outside(fd)) return -EHOSTUNREACH;
  // With no receiver it goes to a port that nothing has, so that Linux refuses it in its own way.
  const Port* const receiver = receiver_at(target.address, target.port, true);
  const Endpoint real =
      receiver != nullptr
          ? Endpoint{target.family, way_to(*receiver, target.address), receiver->real_port}
          : Endpoint{target.family, stand_in(true, target.address), free_udp_port(target)};
  take_port(fd);
  const Endpoint own = Endpoint::own(fd);
  if (is_wildcard(own.address)) record_real_name(fd);  // for the answer
  connection_from(own.port, true) = {target.address, target.port, real.port};
  target = real;
  return 0;
}

void forget_target(int fd) { connection_from(Endpoint::own(fd).port, true) = {}; }

const Interface* bound_device(int fd) {
  const channel::DeviceBinding* const binding = device_binding(fd);
  return binding != nullptr ? interface_numbered(binding->interface) : nullptr;
}

long set_bound_device(int fd, const Interface* interface) {
  channel::DeviceBinding* binding = device_binding(fd);
  if (binding == nullptr && interface == nullptr) return 0;
  if (binding == nullptr) binding = session.channel->device_bindings.grow();
  if (binding == nullptr) return -ENOBUFS;
  *binding = {socket_inode(fd), interface != nullptr ? interface->index : 0};
  return 0;
}

bool leaves_card(int fd, const Endpoint& target) {
  return target.family != AF_UNSPEC && !target.on_cards_network() && is_on_card(fd) &&
         (target.address[0] == 0xFF || !is_this_machine(target));  // a group can be bound to
}

bool is_pinned_outside(int fd) {
  return socket_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX) > kLoopbackIndex ||
         ntohl(socket_option(fd, IPPROTO_IP, IP_UNICAST_IF)) > kLoopbackIndex;
}

bool is_privately_ipv6_only(int fd) {
  const Port* const port = private_port(Endpoint::own(fd), is_udp(fd));
  return port != nullptr && port->ipv6_only;
}

Endpoint visible_name(int fd) { return visible(Endpoint::own(fd), Endpoint::peer(fd), is_udp(fd)); }
Endpoint visible_peer(int fd) { return visible(Endpoint::peer(fd), Endpoint::own(fd), is_udp(fd)); }

Endpoint visible_sender(int fd, const Endpoint& real) {
  if (!is_loopback(real.address)) return real;
  const Endpoint own = Endpoint::own(fd);
  Endpoint seen = visible(real, own, true);
  // The sender may have sent elsewhere since.
  const Port* const port = private_port(own, true);
  if (port != nullptr && !seen.on_cards_network()) seen.address = port->address;
  return seen;
}

bool stays_inside_run(int fd) {
  const Endpoint own = Endpoint::own(fd);
  const Endpoint peer = Endpoint::peer(fd);
  if (own.family == AF_UNSPEC || own.address == run_address() || peer.address == run_address())
    return true;
  const int protocol = protocol_for(fd, own);
  const bool udp = protocol == IPPROTO_UDP;
  return protocol != 0 && (connection(own, peer, udp) != nullptr ||
                           connection(peer, own, udp) != nullptr || is_on_card(fd));
}

bool may_have_peer(int fd) {
  if (socket_option(fd, SOL_SOCKET, SO_DOMAIN) != AF_UNIX) {
    return socket_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
  }
  sockaddr name{};
  socklen_t size = sizeof name;
  return sys(SYS_getpeername, fd, &name, &size) == 0 ||
         socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) != 0;
}

void push_small_segments(int fd) {
  int no_delay = 0;
  socklen_t size = sizeof no_delay;
  if (sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, &size) != 0 || no_delay != 0)
    return;
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

}  // namespace hblsim::preload
