// TCP ports that are private to the run.
//
// A socket that a program binds to a fixed port, on a wildcard or loopback address, really gets a
// free port on a loopback address that is the run's own. The channel records each pair, and every
// other TCP address that the run binds, so that the programs see what Linux would show them.
#pragma once

#include <netinet/in.h>

#include <optional>

#include "driver_shim/channel/channel.h"

namespace hblsim::preload {

struct Endpoint {
  static Endpoint from(const void* name, socklen_t size);
  // As Linux has them.
  static Endpoint own(int fd);
  static Endpoint peer(int fd);

  // Returns the size that the whole name has.
  socklen_t write(void* name, socklen_t room) const;
  long give_to(long bind_or_connect, long fd) const;

  sa_family_t family = AF_UNSPEC;  // for anything but IP
  channel::IpAddress address{};
  in_port_t port = 0;
};

// Whether `fd` is a TCP socket that can have this address.
bool is_tcp(int fd, const Endpoint& endpoint);
bool is_this_machine(Endpoint endpoint);

long bind_tcp(int fd, const Endpoint& wanted);
long listen_tcp(int fd, int backlog);
// To a socket of the run. Empty if there is none.
std::optional<long> connect_inside_run(int fd, const Endpoint& target);

// What getsockname and getpeername should say.
Endpoint visible_name(int fd);
Endpoint visible_peer(int fd);
// Whether the program has set IPV6_V6ONLY on a private socket, which really cannot have it.
bool is_privately_ipv6_only(int fd);

// Whether only the run's own programs can be at a socket's other end.
bool stays_inside_run(int fd);
// False for the sockets that libc opens and closes just to ask Linux something.
bool may_have_peer(int fd);
// Nagle's algorithm would hold a small write back for a span of wall time.
void push_small_segments(int fd);

}  // namespace hblsim::preload
