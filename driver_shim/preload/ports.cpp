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

using channel::IpAddress;
using channel::Port;

constexpr IpAddress kAny6{};
constexpr IpAddress kLoopback6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr IpAddress kAny4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr IpAddress kLoopback4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};

bool is_ipv4(const IpAddress& address) {
  return std::equal(&kAny4[0], &kAny4[12], address.begin());
}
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

const Port* private_port(const Endpoint& real) {
  if (real.address != run_address()) return nullptr;
  const Port* found = nullptr;
  for (const Port& port : session.channel->ports) {
    if (port.is_private && port.real_port == real.port) found = &port;
  }
  return found;
}

// An entry lasts for the whole run, so Linux is asked whether a socket still has its real port: by
// a bind with these options.
bool is_held(const Port& port, int reuse_address, int reuse_port) {
  const IpAddress address = port.is_private ? run_address() : port.address;
  const Endpoint real{static_cast<sa_family_t>(is_ipv4(address) ? AF_INET : AF_INET6), address,
                      port.real_port};
  const long probe = sys(SYS_socket, real.family, SOCK_STREAM | SOCK_CLOEXEC);
  set_option(probe, SOL_SOCKET, SO_REUSEADDR, reuse_address);
  set_option(probe, SOL_SOCKET, SO_REUSEPORT, reuse_port);
  set_option(probe, IPPROTO_IPV6, IPV6_V6ONLY, port.ipv6_only ? 1 : 0);
  const bool held = real.give_to(SYS_bind, probe) == -EADDRINUSE;
  sys(SYS_close, probe);
  return held;
}

// What a socket has bound, or is about to.
struct Binding {
  bool is(const Port& entry) const {
    return entry.real_port != 0 && entry.port == port && entry.address == address &&
           entry.ipv6_only == ipv6_only && entry.is_private == is_private;
  }

  const Port* entry() const {
    auto& ports = session.channel->ports;
    const Port* found = std::ranges::find_if(ports, [&](const Port& one) { return is(one); });
    return found != ports.end() ? found : nullptr;
  }

  // Linux itself finds a clash between two sockets with one entry.
  bool clashes(int fd) const {
    return std::ranges::any_of(session.channel->ports, [&](const Port& other) {
      return other.real_port != 0 && other.port == port && (other.is_private || is_private) &&
             !is(other) &&
             (covers(address, ipv6_only, other.address) ||
              covers(other.address, other.ipv6_only, address)) &&
             is_held(other, socket_option(fd, SOL_SOCKET, SO_REUSEADDR),
                     socket_option(fd, SOL_SOCKET, SO_REUSEPORT));
    });
  }

  // Gives whether there was room.
  bool record(in_port_t real_port) const {
    if (entry() != nullptr) return true;
    Port* const added = session.channel->ports.grow();
    if (added == nullptr) return false;
    added->address = address;
    added->ipv6_only = ipv6_only;
    added->is_private = is_private;
    added->port = port;
    added->real_port = real_port;
    return true;
  }

  IpAddress address;
  in_port_t port;
  bool ipv6_only;
  bool is_private;
};

Binding binding_for(int fd, const Endpoint& name, bool is_private) {
  return {name.address, name.port,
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

// A connection from `client` to `server`, both real, if a program of the run made it.
const channel::Connection* connection(const Endpoint& client, const Endpoint& server) {
  if (client.family == AF_UNSPEC || server.family == AF_UNSPEC) return nullptr;
  const channel::Connection& made = session.channel->connections[client.port];
  const Port* const port = private_port(server);
  const bool matches =
      port != nullptr
          ? made.port == port->port
          : made.port == server.port && made.address == server.address && is_this_machine(client);
  return matches ? &made : nullptr;
}

// One end of a socket, whose `other` end may be unset.
Endpoint visible(Endpoint end, const Endpoint& other) {
  Endpoint seen = end;
  const Port* const port = private_port(end);
  if (port != nullptr) seen = {end.family, port->address, port->port};
  if (const auto* made = connection(other, end)) {
    seen.address = made->address;
  } else if (const auto* own = connection(end, other)) {
    const bool chosen = port != nullptr
                            ? !is_wildcard(port->address)
                            : end.address != kLoopback4 || other.address != run_address();
    if (!chosen) seen.address = source(own->address);
  }
  return seen;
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
  if (four.sin_family != AF_INET6 || size < sizeof six) return {};
  std::memcpy(&six, name, sizeof six);
  if (six.sin6_scope_id != 0) return {};  // a link-local address, which is left to Linux
  std::memcpy(endpoint.address.data(), &six.sin6_addr, 16);
  return endpoint;
}

Endpoint Endpoint::own(int fd) { return ask(SYS_getsockname, fd); }
Endpoint Endpoint::peer(int fd) { return ask(SYS_getpeername, fd); }

socklen_t Endpoint::write(void* name, socklen_t room) const {
  sockaddr_in four{AF_INET, port};
  sockaddr_in6 six{AF_INET6, port};
  std::memcpy(&four.sin_addr, &address[12], 4);
  std::memcpy(&six.sin6_addr, address.data(), 16);
  const socklen_t size = family == AF_INET ? sizeof four : sizeof six;
  std::memcpy(name, family == AF_INET ? static_cast<void*>(&four) : &six, std::min(size, room));
  return size;
}

long Endpoint::give_to(long bind_or_connect, long fd) const {
  sockaddr_in6 name{};
  return sys(bind_or_connect, fd, &name, write(&name, sizeof name));
}

bool is_tcp(int fd, const Endpoint& endpoint) {
  return endpoint.family != AF_UNSPEC &&
         socket_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
         socket_option(fd, SOL_SOCKET, SO_DOMAIN) == endpoint.family;
}

bool is_this_machine(Endpoint endpoint) {
  if (is_loopback(endpoint.address) || is_wildcard(endpoint.address)) return true;
  endpoint.port = 0;
  const long probe = sys(SYS_socket, endpoint.family, SOCK_DGRAM | SOCK_CLOEXEC);
  const bool local = endpoint.give_to(SYS_bind, probe) == 0;
  sys(SYS_close, probe);
  return local;
}

long bind_tcp(int fd, const Endpoint& wanted) {
  const bool local = is_wildcard(wanted.address) || is_loopback(wanted.address);
  const Binding binding = binding_for(fd, wanted, local && wanted.port != 0);
  if (wanted.port != 0 && binding.clashes(fd)) return -EADDRINUSE;
  if (!binding.is_private) {
    const long result = wanted.give_to(SYS_bind, fd);
    if (result == 0) record_real_name(fd);
    return result;
  }
  const Port* const known = binding.entry();
  const in_port_t real_port = known != nullptr ? known->real_port.load() : in_port_t{0};
  const int ipv6_only = socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY);
  set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  const long result = Endpoint{wanted.family, run_address(), real_port}.give_to(SYS_bind, fd);
  if (result != 0) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only);
  return result != 0 ? result : binding.record(Endpoint::own(fd).port) ? 0 : -ENOBUFS;
}

long listen_tcp(int fd, int backlog) {
  const Endpoint real = Endpoint::own(fd);
  const Port* const port = private_port(real);
  const Binding binding = port != nullptr
                              ? Binding{port->address, port->port, port->ipv6_only, true}
                              : binding_for(fd, real, false);
  if (real.port != 0 && binding.clashes(fd)) return -EADDRINUSE;
  const long result = sys(SYS_listen, fd, backlog);
  if (result == 0 && real.port == 0) record_real_name(fd);
  return result;
}

std::optional<long> connect_inside_run(int fd, const Endpoint& target) {
  const IpAddress address = destination(target.address);
  const Port* best = nullptr;
  for (const Port& port : session.channel->ports) {
    // A socket that is bound but not yet listening may pass this test, and then refuses.
    if (port.real_port != 0 && port.port == target.port &&
        covers(port.address, port.ipv6_only, address) &&
        (best == nullptr || is_wildcard(best->address)) && is_held(port, 1, 0)) {
      best = &port;
    }
  }
  if (best == nullptr) return {};
  if (best->is_private) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // The socket gets its port first, since the listener may look it up at once.
  if (Endpoint::own(fd).port == 0) {
    Endpoint{target.family, target.family == AF_INET ? kAny4 : kAny6}.give_to(SYS_bind, fd);
  }
  const auto record = [&] {
    session.channel->connections[Endpoint::own(fd).port] = {address, target.port};
  };
  record();
  const Endpoint real{target.family, best->is_private ? run_address() : address, best->real_port};
  const long result = real.give_to(SYS_connect, fd);
  record();  // a socket that was refused before gets another port
  return result;
}

bool is_privately_ipv6_only(int fd) {
  const Port* const port = private_port(Endpoint::own(fd));
  return port != nullptr && port->ipv6_only;
}

Endpoint visible_name(int fd) { return visible(Endpoint::own(fd), Endpoint::peer(fd)); }
Endpoint visible_peer(int fd) { return visible(Endpoint::peer(fd), Endpoint::own(fd)); }

bool stays_inside_run(int fd) {
  const Endpoint own = Endpoint::own(fd);
  const Endpoint peer = Endpoint::peer(fd);
  return own.family == AF_UNSPEC || own.address == run_address() || peer.address == run_address() ||
         (is_tcp(fd, own) &&
          (connection(own, peer) != nullptr || connection(peer, own) != nullptr));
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
