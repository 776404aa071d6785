#include "driver_shim/preload/ports.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "driver_shim/preload/clocks.h"
#include "driver_shim/preload/hook.h"
#include "driver_shim/preload/io.h"

namespace hblsim::preload {
namespace {

using channel::Port;
using Address = decltype(Port::address);

constexpr Address kAny6{};
constexpr Address kLoopback6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr Address kAny4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr Address kLoopback4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};

// How long a connect waits for a listener while other programs are still moving.
constexpr timespec kSimulatedTimeout{60, 0};
constexpr int kWallTimeoutMs = 10'000;

bool is_ipv4(const Address& address) { return std::equal(&kAny4[0], &kAny4[12], address.begin()); }
bool is_wildcard(const Address& address) { return address == kAny4 || address == kAny6; }
bool is_loopback(const Address& address) {
  return address == kLoopback6 || (is_ipv4(address) && address[12] == 127);
}

Address run_address() {
  Address address = kLoopback4;
  const auto pid = static_cast<unsigned>(session.simulator_pid);
  address[13] = static_cast<std::uint8_t>(128 + (pid >> 16));
  address[14] = static_cast<std::uint8_t>(pid >> 8);
  address[15] = static_cast<std::uint8_t>(pid);
  return address;
}

struct Endpoint {
  sa_family_t family = AF_UNSPEC;  // for anything but IP
  Address address{};
  in_port_t port = 0;

  static Endpoint from(const void* name, socklen_t size) {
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
    std::memcpy(endpoint.address.data(), &six.sin6_addr, 16);
    return endpoint;
  }

  static Endpoint of(int fd, long getsockname_or_getpeername) {
    sockaddr_in6 name{};
    socklen_t size = sizeof name;
    return sys(getsockname_or_getpeername, fd, &name, &size) == 0 ? from(&name, size) : Endpoint{};
  }

  // Returns the size that the whole name has.
  socklen_t write(void* name, socklen_t room) const {
    sockaddr_in four{AF_INET, port};
    sockaddr_in6 six{AF_INET6, port};
    std::memcpy(&four.sin_addr, &address[12], 4);
    std::memcpy(&six.sin6_addr, address.data(), 16);
    const socklen_t size = family == AF_INET ? sizeof four : sizeof six;
    std::memcpy(name, family == AF_INET ? static_cast<void*>(&four) : &six, std::min(size, room));
    return size;
  }

  long give_to(long bind_or_connect, long fd) const {
    sockaddr_in6 name{};
    return sys(bind_or_connect, fd, &name, write(&name, sizeof name));
  }
};

int option(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  sys(SYS_getsockopt, fd, level, name, &value, &size);
  return value;
}

void set_option(int fd, int level, int name, int value) {
  sys(SYS_setsockopt, fd, level, name, &value, sizeof value);
}

bool has_fixed_tcp_port(int fd, const Endpoint& endpoint) {
  return endpoint.family != AF_UNSPEC && endpoint.port != 0 && attach() != nullptr &&
         option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
         option(fd, SOL_SOCKET, SO_DOMAIN) == endpoint.family;
}

bool is_this_machine(Endpoint endpoint) {
  if (is_loopback(endpoint.address) || is_wildcard(endpoint.address)) return true;
  endpoint.port = 0;
  const long probe = sys(SYS_socket, endpoint.family, SOCK_DGRAM | SOCK_CLOEXEC);
  const bool local = endpoint.give_to(SYS_bind, probe) == 0;
  sys(SYS_close, probe);
  return local;
}

bool accepts(const Port& listener, const Endpoint& target) {
  if (listener.real_port == 0 || listener.port != target.port) return false;
  const bool ipv4 = is_ipv4(target.address);
  if (listener.address == kAny6) return !ipv4 || !listener.ipv6_only;
  if (listener.address == kAny4) return ipv4;
  if (is_wildcard(target.address)) return listener.address == (ipv4 ? kLoopback4 : kLoopback6);
  return listener.address == target.address;
}

// Nagle's algorithm would hold small writes back for a span of wall time.
void prepare(int fd, sa_family_t family) {
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  if (family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
}

// A pair lasts for the whole run, so the kernel itself finds a second bind of one address.
long bind_privately(int fd, const Endpoint& wanted) {
  const bool ipv6_only = wanted.address == kAny6 && option(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
  auto& ports = session.channel->ports;
  const Port* known = std::find_if(ports.begin(), ports.end(), [&](const Port& port) {
    return port.real_port != 0 && port.port == wanted.port && port.address == wanted.address &&
           port.ipv6_only == ipv6_only;
  });
  const in_port_t real_port = known != ports.end() ? known->real_port.load() : in_port_t{0};
  prepare(fd, wanted.family);
  const long result = Endpoint{wanted.family, run_address(), real_port}.give_to(SYS_bind, fd);
  if (result != 0 || real_port != 0) return result;
  Port* port = ports.grow();
  if (port == nullptr) return -ENOBUFS;
  port->address = wanted.address;
  port->ipv6_only = ipv6_only;
  port->port = wanted.port;
  port->real_port = Endpoint::of(fd, SYS_getsockname).port;
  return 0;
}

long connect_privately(int fd, const Endpoint& target) {
  long result = -ECONNREFUSED;
  for (const Port& listener : session.channel->ports) {
    if (result != -ECONNREFUSED || !accepts(listener, target)) continue;
    prepare(fd, target.family);
    // Loopback answers at once, and only a blocking socket can try again after a refusal.
    const long flags = sys(SYS_fcntl, fd, F_GETFL);
    sys(SYS_fcntl, fd, F_SETFL, flags & ~O_NONBLOCK);
    result = Endpoint{target.family, run_address(), listener.real_port}.give_to(SYS_connect, fd);
    sys(SYS_fcntl, fd, F_SETFL, flags);
  }
  return result;
}

long connect_in_lockstep(int fd, const Endpoint& target) {
  const std::uint64_t handled = signals_handled();
  charge(settings().socket_send);
  catch_up();
  channel::Wait wait =
      waiting_for_io("connect, for a listener", deadline_after(&kSimulatedTimeout));
  wait.connect = true;
  long result = 0;
  const auto attempt = [&] { return (result = connect_privately(fd, target)) != -ECONNREFUSED; };
  if (block(wait, OnSignal::kMayRestart, attempt, handled) == EINTR) return -EINTR;
  if (result == 0) call(Op::kSent);
  return result;
}

long connect_running_free(int fd, const Endpoint& target) {
  channel::Channel& channel = *session.channel;
  const std::uint32_t deadlocks = channel.deadlocks;
  constexpr int kStepMs = 100;
  long result = -ECONNREFUSED;
  ++channel.free_connectors;
  for (int waited_ms = 0; waited_ms < kWallTimeoutMs; waited_ms += kStepMs) {
    const std::uint32_t news = channel.new_listeners;
    result = connect_privately(fd, target);
    if (result != -ECONNREFUSED || channel.deadlocks != deadlocks) break;
    channel::futex_wait(channel.new_listeners, news, kStepMs * 1000);
  }
  --channel.free_connectors;
  return result;
}

// Puts back, in a name that the kernel has given, what the program asked for.
int translate(long result, int fd, sockaddr* name, socklen_t* size, socklen_t room, long which) {
  if (result < 0 || name == nullptr || attach() == nullptr) return static_cast<int>(result);
  Endpoint endpoint = Endpoint::of(fd, which);
  for (const Port& port : session.channel->ports) {
    if (endpoint.address != run_address() || port.real_port != endpoint.port) continue;
    const bool connected = Endpoint::of(fd, SYS_getpeername).family != AF_UNSPEC;
    endpoint.address = connected && is_wildcard(port.address) ? kLoopback4 : port.address;
    endpoint.port = port.port;
    *size = endpoint.write(name, room);
  }
  return static_cast<int>(result);
}

}  // namespace

bool stays_inside_run(int fd) {
  const Endpoint own = Endpoint::of(fd, SYS_getsockname);
  return own.family == AF_UNSPEC || own.address == run_address() ||
         Endpoint::of(fd, SYS_getpeername).address == run_address();
}

// libibverbs looks in sysfs only if RDMA netlink fails.
HOOK(int, socket, (int domain, int type, int protocol)) {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA && attach() != nullptr) {
    return fail(EPROTONOSUPPORT);
  }
  return REAL(socket)(domain, type, protocol);
}

HOOK(int, bind, (int fd, const sockaddr* name, socklen_t size)) {
  const Endpoint wanted = Endpoint::from(name, size);
  if (!has_fixed_tcp_port(fd, wanted) ||
      !(is_wildcard(wanted.address) || is_loopback(wanted.address))) {
    return REAL(bind)(fd, name, size);
  }
  if (in_lockstep()) catch_up();
  return static_cast<int>(libc_result(bind_privately(fd, wanted)));
}

HOOK(int, listen, (int fd, int backlog)) {
  if (in_lockstep()) catch_up();
  const int result = REAL(listen)(fd, backlog);
  if (attach() != nullptr) channel::post(session.channel->new_listeners);
  if (in_lockstep()) call(Op::kSent);
  return result;
}

HOOK(int, connect, (int fd, const sockaddr* name, socklen_t size)) {
  const Endpoint target = Endpoint::from(name, size);
  if (has_fixed_tcp_port(fd, target) && is_this_machine(target)) {
    const long result =
        in_lockstep() ? connect_in_lockstep(fd, target) : connect_running_free(fd, target);
    if (result != -ECONNREFUSED) return static_cast<int>(libc_result(result));
  }
  if (!in_lockstep()) return REAL(connect)(fd, name, size);
  charge(settings().socket_send);
  catch_up();
  const int result = REAL(connect)(fd, name, size);
  if (result == 0 || errno == EINPROGRESS) call(Op::kSent);
  return result;
}

HOOK(int, accept4, (int fd, sockaddr* peer, socklen_t* size, int flags)) {
  if (!in_lockstep() || option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0) {
    return REAL(accept4)(fd, peer, size, flags);
  }
  return static_cast<int>(libc_result(perform(Descriptor(fd), {"accept", SO_RCVTIMEO}, [&] {
    return is_ready(fd, POLLIN) ? sys(SYS_accept4, fd, peer, size, flags) : -EAGAIN;
  })));
}

HOOK(int, accept, (int fd, sockaddr* peer, socklen_t* size)) {
  return hook_accept4(fd, peer, size, 0);
}

HOOK(int, getsockname, (int fd, sockaddr* name, socklen_t* size)) {
  const socklen_t room = size != nullptr ? *size : 0;
  return translate(REAL(getsockname)(fd, name, size), fd, name, size, room, SYS_getsockname);
}

HOOK(int, getpeername, (int fd, sockaddr* name, socklen_t* size)) {
  const socklen_t room = size != nullptr ? *size : 0;
  return translate(REAL(getpeername)(fd, name, size), fd, name, size, room, SYS_getpeername);
}

}  // namespace hblsim::preload
